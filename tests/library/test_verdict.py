import numpy as np
import pandas as pd
import pytest

import ivstack
from benchmarks.coverage import covers
from ivstack.census import SPEC as CENSUS
from ivstack.diagnostics.verdict import Diagnosis
from tests.support import OLS, QUICK, draws, miss, row, run, study

FREE = CENSUS | {"forbidden_interactions": []}
PAIR = ["boy1st", "boy2nd"]


def simulated(instrument, rows=3000):
    """Ten normal controls x0..x9 and four fair dummies b0..b3, judged with a linear learner."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 10))).add_prefix("x")
    frame = frame.join(pd.DataFrame(random.integers(2, size=(rows, 4))).add_prefix("b"))
    controls, (e, u, v) = list(frame), random.normal(size=(3, rows))
    frame["z"] = instrument(frame, e) * 1.0
    frame = frame.assign(d=frame.z + u / 3, y=frame.z + u + v)
    return frame, run(frame, controls=controls)


@pytest.mark.parametrize(
    ("rows", "learners"),
    [
        (None, QUICK),
        (None, OLS),
        (5000, [{"kind": "xgboost", "rounds": 20, "learning_rate": 0.01}]),
    ],
)
def test_the_census_collapses_without_its_constraint_whatever_the_learners(census, rows, learners):
    result = ivstack.estimate(census.iloc[:rows], FREE | {"learners": learners})
    assert result.verdict.status == "collapsed"
    assert result.headline is None
    assert result.verdict.culprits == PAIR
    assert result.verdict.suggested_forbidden_interactions == [PAIR]
    assert result.spec.forbidden_interactions == []
    assert [each.status for each in result.estimates[1:]] == ["collapsed"] * (len(learners) + 2)


@pytest.mark.parametrize("forbidden", [[PAIR], []])
def test_the_suggestion_cures_a_control_that_repeats_a_constrained_one(census, forbidden):
    frame = census.assign(girl1st=1 - census.boy1st)
    spec = CENSUS | {"controls": [*CENSUS["controls"], "girl1st"], "learners": QUICK}
    verdict = ivstack.estimate(frame, spec | {"forbidden_interactions": forbidden}).verdict
    assert verdict.status == "collapsed"
    assert not forbidden or verdict.culprits == ["boy2nd", "girl1st"]
    spec["forbidden_interactions"] = verdict.suggested_forbidden_interactions
    cured = ivstack.estimate(frame, spec)
    assert cured.verdict.status == "identified"
    assert cured.headline[0].estimate == pytest.approx(-0.128, abs=0.005)


@pytest.mark.parametrize(
    ("instrument", "culprits", "curable"),
    [
        (lambda f, e: f.x3 * f.x7, ["x3", "x7"], True),
        (lambda f, e: (f.x3 + 5) * (f.x7 + 5), ["x3", "x7"], True),
        (lambda f, e: f.x4 > 0.3, ["x4"], False),
        (lambda f, e: (f.x4 > 0.3) + f.x5, ["x4"], False),
        (lambda f, e: (f.b0 + f.b1 + f.b3) % 2, ["b0", "b1", "b3"], True),
        (lambda f, e: (f.b0 + f.b1 + f.b2 + f.b3) % 2, ["b0", "b1", "b2", "b3"], True),
        (lambda f, e: f.x1 + f.x2 > 0, ["x1", "x2"], True),
        (lambda f, e: f.x1**2 + f.x2**2, ["x1", "x2"], False),
        (lambda f, e: np.sin(3 * f.x8), ["x8"], False),
    ],
)
def test_culprits_are_named_and_a_cure_is_offered_only_if_it_works(instrument, culprits, curable):
    frame, result = simulated(instrument)
    assert (result.verdict.status, result.verdict.culprits) == ("collapsed", culprits)
    cure = result.verdict.suggested_forbidden_interactions
    assert cure == ([culprits] if curable else [])
    again = run(frame, controls=result.spec.controls, forbidden_interactions=cure)
    assert (again.verdict.status != "collapsed") == curable


def test_an_instrument_set_by_state_and_year_collapses():
    frame, random = study(6000), np.random.default_rng(1)
    frame["year"] = random.integers(8, size=6000)
    frame["z"] = random.random((40, 8))[frame.g, frame.year]
    result = run(frame, controls=["a", "g", "year"], categorical=["g", "year"])
    assert result.verdict.suggested_forbidden_interactions == [["g", "year"]]


def test_one_collapsed_instrument_among_several_collapses_the_job():
    frame = study()
    result = run(frame.assign(z2=frame.a * frame.c), instruments=["z", "z2"])
    assert result.verdict.culprits == ["a", "c"]
    assert "'z2'" in result.verdict.message


def test_learners_that_rebuild_the_instrument_collapse_it_even_if_the_probe_cannot(monkeypatch):
    blind = Diagnosis(ratio=1, collapsed=[], controls=[], cure=[])
    monkeypatch.setattr("ivstack.crossfit.fitting.diagnose", lambda *arguments: blind)
    frame = study()
    result = run(frame.assign(z=frame.a * frame.c), learners=QUICK)
    assert (result.verdict.status, result.headline) == ("collapsed", None)


def test_an_instrument_that_the_controls_explain_by_nine_tenths_is_identified():
    _, result = simulated(lambda f, e: f.x0 * f.x1 + e / 3)
    assert result.verdict.status == "identified"
    assert result.verdict.variation_left == pytest.approx(0.1, abs=0.02)
    assert "cannot be tested" in result.verdict.message
    assert any("more flexible learner" in text for text in result.warnings)


def test_an_instrument_assigned_to_clusters_is_not_collapsed_by_their_own_controls():
    frame, random = study(4000), np.random.default_rng(2)
    frame["z"], frame["c"] = random.normal(size=(2, 40))[:, frame.g]
    assert run(frame.assign(d=frame.d + frame.z), cluster="g").verdict.status == "identified"


def test_a_placebo_that_the_controls_explain_linearly_is_weak(census):
    noise = np.random.default_rng(0).random(len(census))
    frame = census.assign(placebo=census.agem1 + noise)
    result = ivstack.estimate(frame, CENSUS | {"instruments": ["placebo"], "learners": QUICK})
    assert result.nuisances[-1].r_squared > 0.99
    assert result.verdict.status == result.headline[0].status == "weak"
    assert "Anderson-Rubin" in result.verdict.message


def test_treatments_that_are_each_strong_but_not_jointly_identified_are_weak():
    frame = study(2000)
    frame["d2"] = 2 * (frame.z + 0.5 * frame.z2) + frame.z3
    result = run(frame, treatments=["d", "d2"], instruments=["z", "z2"])
    assert result.verdict.status == "weak"
    assert "conditional" in result.verdict.message
    assert all(each.first_stage.f_statistic > 100 for each in result.headline)


def test_an_instrument_that_is_linear_in_the_controls_is_refused():
    frame = study()
    with pytest.raises(ivstack.ProblemError, match=r"'z' is an exact linear .* controls 'a', 'c'"):
        run(frame.assign(z=2 * frame.a - frame.c + 1))


def test_a_placebo_without_columns_is_seeded_noise():
    first, again, other = (run(study(), checks={"placebo": True}, seed=s) for s in (1, 1, 2))
    assert first.checks == again.checks != other.checks
    assert first.checks[0].nuisances[-1].mspe == pytest.approx(1 / 12, rel=0.15)
    assert row(first) == row(run(study(), seed=1))


@pytest.mark.parametrize(("design", "status"), [("weak", "weak"), ("explained 90%", "identified")])
def test_a_sound_instrument_is_not_collapsed_and_its_set_holds_the_effect(design, status):
    results = draws(design, learners=["ridge"], confidence_level=0.999)
    assert {each.verdict.status for each in results} == {status}
    assert all(covers(row(each).anderson_rubin) for each in results)
    assert miss(results, "2sls") > 5
