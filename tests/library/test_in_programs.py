"""The library as part of a user's own program, and the text that it writes."""

import base64
import csv
import io
import multiprocessing
import re
from xml.dom.minidom import parseString

import numpy as np
import pytest
import within
from pydantic import BaseModel

import ivstack
from tests.support import numbers, run, study


def panel_job(seed):
    return numbers(run(study(seed=seed), fixed_effects=["g", "b"], controls=["a"]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_runs_in_a_child_that_was_forked_after_a_job():
    expected = [panel_job(0), panel_job(1)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(panel_job, [0, 1]).get(60) == expected


def leaves(value):
    value = dict(value) if isinstance(value, BaseModel) else value
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return [x for each in value for x in leaves(each)] if isinstance(value, list) else [value]


@pytest.mark.parametrize("model", ["pliv", "flexible_iv", "late"])
def test_results_hold_plain_values(model):
    frame = study(1000).assign(z=lambda f: f.z > 0, d=lambda f: f.d > 0)
    design = {"by": "b", "cluster": "g", "forbidden_interactions": [["a", "c"]], "learners": "auto"}
    result = run(frame.mask(frame == frame.a[0]), model=model, fixed_effects="fold", **design)
    assert set(map(type, leaves(result))) <= {bool, int, float, str, type(None)}


def test_effects_that_cannot_be_absorbed_have_a_code(monkeypatch):
    options = within.LsmrOptions
    monkeypatch.setattr(within, "LsmrOptions", lambda tolerance, maxiter: options(1e-300, 1))
    frame = study().assign(h=np.arange(400) % 37)
    with pytest.raises(ivstack.ProblemError, match="too few rows link") as refusal:
        run(frame, fixed_effects=["g", "h"])
    assert (refusal.value.code, refusal.value.field) == ("not_converged", "fixed_effects")


def test_control_characters_reach_no_output(tmp_path):
    name = "a\r=1+1\x01\x1b\x85\u2028\n@b"
    frame = study().assign(k=lambda f: np.where(f.b, name, "plain"), **{name: lambda f: f.d})
    result = run(frame, treatments=name, by="k", learners=[{"kind": "ols", "name": name}])
    both = ivstack.table([result], titles=[name], labels={"y": name})
    result.write_report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_bytes().decode()
    texts = [report, str(result), repr(both)]
    for each in (result, both):
        texts += [each.to_csv(), each.to_markdown(), each.to_latex(), each.to_html()]
        cells = [cell for line in csv.reader(io.StringIO(each.to_csv())) for cell in line]
        assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert not any(re.search(r"[\r\x01\x1b\x85\u2028]|\n@b", text) for text in texts)
    plots = re.findall(r"svg\+xml;base64,([^\"]+)", report)
    assert len([parseString(base64.b64decode(each)) for each in plots]) > 1


def test_a_small_estimate_is_not_rounded_to_zero():
    frame = study()
    result = run(frame.assign(y=frame.y * 1.7e-5 / run(frame).headline[0].estimate))
    table = ivstack.table([result], digits=3, stars=True)
    assert "1.7e-05***" in table.to_markdown()
    assert "0.000" not in table.to_markdown()
    assert table.to_html().lstrip().startswith('<meta charset="utf-8">')
