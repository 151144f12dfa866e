import json
import subprocess

import pandas as pd
import pytest

from benchmarks.harness import IVSTACK, environment, free_port
from tests.support import SPEC, study


@pytest.fixture
def ivstack_run(tmp_path):
    study().assign(product=lambda f: f.a * f.c).to_csv(tmp_path / "data.csv", index=False)

    def run(*options, **changes):
        (tmp_path / "spec.json").write_text(json.dumps(SPEC | changes))
        command = [*IVSTACK, "run", "data.csv", "spec.json", *options]
        return subprocess.run(
            command, cwd=tmp_path, env=environment(), capture_output=True, text=True
        )

    return run


def test_here_and_on_a_service_give_the_same_clean_json_and_files(ivstack_run, service, tmp_path):
    answers = []
    for name, where in [("here", []), ("there", [f"--url={service.url}"])]:
        files = [f"--report={name}.html", f"--table={name}.tex", f"--table={name}.md"]
        done = ivstack_run("--format=json", f"--residuals={name}.csv", *files, *where)
        assert (done.returncode, done.stderr) == (0, "")
        answers.append(json.loads(done.stdout))
        assert "Verdict: identified" in (tmp_path / f"{name}.html").read_text()
        assert r"\toprule" in (tmp_path / f"{name}.tex").read_text()
        assert "| Stacking |" in (tmp_path / f"{name}.md").read_text()
    assert answers[0] == answers[1]
    assert ivstack_run(f"--url={service.url}").returncode == 0
    assert service.api.get("/jobs").json()["data"][0]["progress"]["fits_run"] == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / f"{n}.csv") for n in ("here", "there")))


@pytest.mark.parametrize(
    ("options", "changes", "code", "words"),
    [
        ([], {"instruments": ["w"]}, 0, "Verdict: weak"),
        ([f"--url=http://127.0.0.1:{free_port()}"], {}, 1, "Cannot reach"),
        ([], {"outcome": "nope"}, 2, "'nope'"),
        ([], {"fold": 3}, 2, "Did you mean 'folds'?"),
        (["--table=data.csv"], {}, 2, "overwrite"),
        ([], {"instruments": ["product"]}, 3, "Verdict: collapsed"),
    ],
)
def test_exit_codes(ivstack_run, options, changes, code, words):
    done = ivstack_run(*options, **changes)
    assert done.returncode == code
    assert words in (done.stderr if code in (1, 2) else done.stdout)
    assert "Traceback" not in done.stderr
