"""What a release stored must open whole in every later one. Never regenerate these fixtures."""

import gzip
import json

import pytest

from benchmarks.harness import Serve
from tests.support import ROOT, inline, problem

FIXTURE = ROOT / "tests/data/format1"


def holds(found, expected):
    """Later releases may add fields, but not lose or change any."""
    if isinstance(expected, dict):
        return all(holds(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return all(holds(*pair) for pair in zip(found, expected, strict=True))
    return found == expected


def test_format_1_opens_whole(tmp_path):
    expected = json.loads(gzip.decompress((FIXTURE / "expected.json.gz").read_bytes()))
    (tmp_path / "data").mkdir()
    saved = gzip.decompress((FIXTURE / "appendonly.aof.gz").read_bytes())
    (tmp_path / "data/appendonly.aof").write_bytes(saved)
    with Serve(tmp_path) as serve:
        api = serve.api
        for path, answer in expected["answers"].items():
            assert holds(api.get(path).json(), answer), path
        assert api.get(f"/jobs/{expected['succeeded']}/residuals").text == expected["residuals"]
        assert api.get(f"/jobs/{expected['succeeded']}/report").is_success
        retry = api.post("/jobs", json=expected["queued_spec"], headers={"Idempotency-Key": "kept"})
        assert retry.json()["id"] == expected["queued"]
        before = api.job(expected["succeeded"])["result"]["estimates"][0]
        after = api.finish(expected["queued"])["result"]["estimates"][0]
        assert after["estimate"] == pytest.approx(before["estimate"], rel=1e-9)


def test_a_later_format_is_refused_untouched(tmp_path):
    with Serve(tmp_path, workers=0) as serve:
        serve.redis().set("ivstack:format", 2)
        problem(serve.api.post("/jobs", json=inline()), 500, "format 2")
        assert serve.redis().keys("*") == [b"ivstack:format"]
    with pytest.raises(RuntimeError, match="format 2"):
        Serve(tmp_path, workers=0)
