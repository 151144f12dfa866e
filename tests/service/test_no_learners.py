"""Jobs that ask only for the linear rows."""

import numpy as np
import pytest

import ivstack
from benchmarks.grouped_designs import judges
from tests.support import inline, numbers, problem, row, run, study

PLR = {"model": "plr", "instruments": []}


@pytest.mark.parametrize("design", [{}, {"instruments": ["z", "z2"], "cluster": "g"}, PLR])
def test_they_are_the_linear_rows_of_any_job(api, design, tmp_path):
    design = design | {"fixed_effects": "g", "weights": "w", "by": "b"}
    result, usual = run(study(), learners="none", **design), run(study(), **design)
    (headline,), linear = result.headline, usual.ols[0]
    if usual.spec.instruments:
        assert result.estimates == usual.estimates[:-3]
        assert result.groups.levels[1].estimates == usual.groups.levels[1].estimates[:1]
        linear = row(usual, "2sls")
    assert (headline.estimate, headline.std_error) == (linear.estimate, linear.std_error)
    assert 0 < result.groups.p_value < 1
    assert "rests on linear controls" in result.verdict.message
    result.write_report(tmp_path / "report.html")
    for text in (str(result), result.to_latex(), ivstack.table([result, usual]).to_markdown()):
        assert "The controls enter linearly." in " ".join(text.split())
    job = api.run(inline(learners="none", **design))
    assert job["result"]["headline"][0]["estimate"] == headline.estimate
    assert (job["spec"]["learners"], job["progress"]["fits_run"]) == ("none", 0)


def test_checks_and_judges_need_no_learners():
    frame, spec = judges(np.random.default_rng(0), 400, 8000)
    checks = {"permutation": True, "placebo": True}
    result = ivstack.estimate(frame, spec, learners="none", checks=checks)
    assert (result.headline[0].estimator, result.verdict.status) == ("ujive", "identified")
    assert numbers(result) == numbers(ivstack.estimate(frame, spec, learners=["ols"]))[:4]
    assert [check.verdict.status for check in result.checks] == ["weak", "weak"]
    assert "permuted" in result.to_markdown()


def test_a_treatment_that_the_controls_determine_collapses():
    result = run(study().assign(d=lambda f: f.a + f.b), learners="none", **PLR)
    assert (result.verdict.status, result.verdict.culprits) == ("collapsed", ["a", "b"])


def test_what_needs_learners_is_refused(api):
    for changes in ({"model": "flexible_iv"}, {"model": "late"}, {"keep_residuals": True}):
        problem(api.post("/jobs", json=inline(learners="none", **changes)), 422, "'learners'")
