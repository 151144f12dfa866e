"""LIML, UJIVE, the leave-out headline, judges under fixed effects, and the permutation check."""

import numpy as np
import pandas as pd
import pytest
from linearmodels.iv import IVLIML

import ivstack
from benchmarks.designs import instrumented
from benchmarks.grouped_designs import judges
from ivstack.inference.many_instruments import own_part
from ivstack.numerics import leverage
from ivstack.numerics.grouping import Grouping
from ivstack.numerics.pooled import Pooled
from ivstack_schemas.problem import ProblemError
from tests.support import OLS, QUICK, design_of, draws, miss, row, run, study


@pytest.fixture(scope="module")
def frame():
    frame = study(600).assign(judge=lambda f: f.index % 15, day=lambda f: f.index // 20)
    return frame.assign(d=frame.d + np.sin(frame.judge), d2=frame.d2 + np.cos(frame.judge))


def dense(frame):
    """The controls and the instruments, with a column for each level."""
    day, g, judge = (pd.get_dummies(frame[n], n, dtype=float) for n in ("day", "g", "judge"))
    controls = pd.concat([frame[["a", "b", "c"]], day, g.iloc[:, 1:]], axis=1)
    return controls, pd.concat([frame[["z", "z2"]], judge.iloc[:, 1:]], axis=1)


DESIGN = {
    "instruments": ["z", "z2", "judge"],
    "categorical": "judge",
    "fixed_effects": ["day", "g"],
}


@pytest.mark.parametrize("treatments", [["d"], ["d", "d2"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_liml_matches_linearmodels(frame, treatments, weights):
    controls, instruments = dense(frame)
    model = IVLIML(frame.y, controls, frame[treatments], instruments, weights=weights and frame.w)
    peer = model.fit(debiased=True)
    result = run(frame, treatments=treatments, weights=weights, **DESIGN)
    for name in treatments:
        assert row(result, "liml", name).estimate == pytest.approx(peer.params[name], rel=1e-7)
        assert row(result, "liml", name).std_error == pytest.approx(peer.std_errors[name], rel=1e-7)


@pytest.mark.parametrize(("weights", "cluster"), [(None, None), ("w", "day")])
def test_ujive_matches_regressions_that_each_leave_out_a_row(frame, weights, cluster):
    frame = frame.iloc[:300].assign(g=lambda f: f.g % 5)
    roots = np.sqrt(frame.w.to_numpy() if weights else np.ones(300))
    short, instruments = (each.to_numpy() * roots[:, None] for each in dense(frame))
    y, d = frame[["y", "d"]].to_numpy().T * roots

    def left_out(x):
        fits = (np.linalg.lstsq(np.delete(x, at, 0), np.delete(d, at))[0] for at in range(300))
        return np.array([x[at] @ slopes for at, slopes in enumerate(fits)])

    fit = left_out(np.c_[short, instruments]) - left_out(short)
    errors = y - (estimate := fit @ y / (fit @ d)) * d
    scores = fit * (errors - short @ np.linalg.lstsq(short, errors)[0])
    variance = np.sum(scores**2) * 300 / (300 - 23)
    if cluster:
        variance = np.sum(np.bincount(frame.day, scores) ** 2) * 15 / 14 * 299 / (300 - 9)
    found = row(run(frame, weights=weights, cluster=cluster, **DESIGN), "ujive")
    assert found.estimate == pytest.approx(estimate, rel=1e-6)
    assert found.std_error == pytest.approx(variance**0.5 / (fit @ d), rel=0.01)


def test_leverage_is_that_of_the_dummies(frame, monkeypatch):
    day, judge, weights = (frame[name].to_numpy() for name in ("day", "judge", "w"))
    effects = [Grouping("", day, slopes={"a": frame.a.to_numpy()}), Grouping("", judge)]
    days = np.eye(30)[day]
    x = np.c_[days, days * frame.a.to_numpy()[:, None], np.eye(15)[judge]] * weights[:, None] ** 0.5
    exact = np.diag(x @ np.linalg.pinv(x))
    assert leverage.leverage(effects, weights) == pytest.approx(exact, abs=1e-6)
    monkeypatch.setattr(leverage, "MOST_COEFFICIENTS", 0)
    missed = leverage.leverage(effects, weights) - exact
    assert abs(missed.mean()) < 0.005 < missed.std() < 0.03


def test_only_spare_instruments_add_the_rows(frame):
    assert [each.estimator for each in run(frame).estimates] == [
        "2sls",
        "stacking",
        "ols",
        "balanced",
    ]
    result = run(frame, instruments=["z", "z2"], by="b")
    assert [each.estimator for each in result.estimates[:3]] == ["2sls", "liml", "ujive"]
    assert "UJIVE" in str(result)


@pytest.mark.parametrize("design", ["50 instruments", "200 judges", "1,000 judges"])
def test_many_instruments_do_not_pull_the_headline(design):
    results = draws(design, 6, learners=[{"kind": "ols", "degree": 2}])
    assert miss(results, "balanced") < 3
    assert {each.verdict.status for each in results} == {"identified"}
    assert design == "1,000 judges" or miss(results, "2sls") > 4


@pytest.mark.parametrize("ways", [0, 1, 2])
def test_a_row_is_fitted_from_rows_that_share_no_cluster_with_it(frame, ways):
    z = np.linalg.qr(frame[["z", "z2", "z3", "a"]])[0].T
    clusters, d = [frame[name].to_numpy() for name in ("g", "day")[:ways]], frame.d.to_numpy()
    shared = np.any([np.equal.outer(each, each) for each in [np.arange(600), *clusters]], axis=0)
    assert own_part(Pooled(z), d[None], clusters)[0] == pytest.approx((z.T @ z * shared) @ d)


def test_many_instruments_that_do_nothing_are_weak():
    frame, spec = judges(np.random.default_rng(0), 100)
    result = ivstack.estimate(frame, spec, learners=OLS, checks={"permutation": True})
    (check,) = result.checks
    assert (result.verdict.status, check.instrument) == ("identified", "permuted")
    assert {each.status for each in check.estimates} == {"weak"}
    assert result.headline == ivstack.estimate(frame, spec, learners=OLS).headline
    assert "with the permuted instrument" in result.to_latex()


def test_the_shuffle_stays_within_the_fixed_effect(frame):
    design = design_of(frame, **DESIGN)
    before, after = (pd.DataFrame(each.sample.values) for each in (design, design.permuted()))
    kept = [
        each.assign(g=frame.g)[["g", "z", "judge"]].sort_values("z") for each in (before, after)
    ]
    assert np.array_equal(*kept)
    assert (before.z != after.z).mean() > 0.8
    assert before.d.equals(after.d)
    with pytest.raises(ProblemError, match="to shuffle"):
        run(frame, model="plr", instruments=[], checks={"permutation": True})


def test_a_learned_instrument_cannot_stand_in_for_a_control_by_day():
    """The judges do nothing, but they sit on different days, and race matters by the day."""
    random = np.random.default_rng(0)
    day, race = np.arange(8000) // 40, random.integers(2, size=8000)
    judge = (day // 25 + (random.random(8000) < 0.3)) % 8
    g = random.normal(size=8)[day // 25] * race
    frame, _ = instrumented(random, 0 * g, 3 * g, {"day": day, "race": race, "judge": judge})
    formula = "y ~ race | day | d ~ C(judge)"
    result = ivstack.estimate(frame, formula=formula, model="flexible_iv", learners=QUICK)
    assert result.verdict.status == "weak"
    assert result.constraint_checks == []
