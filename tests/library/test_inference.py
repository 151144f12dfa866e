"""The final stage, against linearmodels, ivmodels and brute force."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from ivmodels.confidence_set import ConfidenceSet
from ivmodels.tests import inverse_anderson_rubin_test
from linearmodels.iv import IV2SLS, IVGMM
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import chi2, ncx2, norm, t

from benchmarks.coverage import covers
from ivstack.crossfit.stacking import stacking_weights
from ivstack.inference.repetitions import pool
from tests.support import OLS, QUICK, draws, row, run, study

DESIGNS = [
    {},
    {"weights": "w"},
    {"cluster": "g"},
    {"instruments": ["z", "z2", "z3"]},
    {"treatments": ["d", "d2"], "instruments": ["z", "z2", "z3"], "weights": "w", "cluster": "g"},
]


def errors_of(frame, spec):
    if spec.cluster:
        return {"cov_type": "clustered", "clusters": frame[spec.cluster], "debiased": True}
    return {"cov_type": "robust", "debiased": True}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("estimator", ["2sls", "stacking", "lasso"])
def test_rows_agree_with_linearmodels(design, estimator):
    frame = study().assign(one=1.0)
    result = run(frame, learners=QUICK, keep_residuals=True, confidence_level=0.9, **design)
    spec, exogenous = result.spec, ["one", "a", "b", "c"]
    if estimator != "2sls":
        names = ["y", *spec.treatments, *spec.instruments]
        frame[names] = result.residuals[[f"residual:{estimator}:{name}" for name in names]]
        exogenous = ["one"]
    weights = frame.w if spec.weights else None
    model = frame.y, frame[exogenous], frame[spec.treatments], frame[spec.instruments]
    expected = IV2SLS(*model, weights=weights).fit(**errors_of(frame, spec))
    for name in spec.treatments:
        found = row(result, estimator, name)
        assert found.estimate == pytest.approx(expected.params[name], rel=1e-8)
        assert found.std_error == pytest.approx(expected.std_errors[name], rel=1e-8)
        reference = t(39) if spec.cluster else norm
        assert found.p_value == pytest.approx(
            2 * reference.sf(abs(expected.tstats[name])), rel=1e-6
        )
        margin = found.confidence_interval.upper - found.estimate
        assert margin == pytest.approx(reference.ppf(0.95) * found.std_error)

        regressors = frame[exogenous + spec.instruments]
        first = IV2SLS(frame[name], regressors, None, None, weights=weights)
        first = first.fit(**errors_of(frame, spec))
        for each in found.first_stage.coefficients:
            assert each.estimate == pytest.approx(first.params[each.instrument], rel=1e-8)
            assert each.std_error == pytest.approx(first.std_errors[each.instrument], rel=1e-8)
        # Montiel Olea and Pflueger: π'Qπ / tr(VQ), with Q the instruments' partialled moments.
        root = np.sqrt(frame.w if spec.weights else frame.one).to_numpy()[:, None]
        z, x = (frame[names].to_numpy() * root for names in (spec.instruments, exogenous))
        partialled = z - x @ np.linalg.lstsq(x, z)[0]
        slopes, q = first.params[spec.instruments], partialled.T @ partialled
        variance = first.cov.loc[spec.instruments, spec.instruments]
        effective = slopes.to_numpy() @ q @ slopes / np.trace(variance @ q)
        assert found.first_stage.f_statistic == pytest.approx(effective, rel=1e-8)
        if len(spec.treatments) == 1:
            sizes = np.linalg.eigvals(variance.to_numpy() @ q).real
            freedom = 21 * sizes.sum() ** 2 / (sizes @ sizes + 20 * sizes.sum() * sizes.max())
            critical = ncx2.ppf(0.95, freedom, 10 * freedom) / freedom
            assert found.first_stage.critical_value == pytest.approx(critical)

    if len(spec.instruments) == len(spec.treatments):
        assert found.overidentification is None
    else:
        clustered = {"weight_type": "clustered", "clusters": frame.g} if spec.cluster else {}
        test = IVGMM(*model, weights=weights, **clustered).fit().j_stat
        assert found.overidentification.statistic == pytest.approx(test.stat, rel=1e-8)
        assert found.overidentification.p_value == pytest.approx(test.pval, rel=1e-8)


def score_test(frame, spec, effects):
    """That the instruments do not predict y - effects·treatments, with the null's residuals."""
    weights = frame.w if spec.weights else pd.Series(1.0, frame.index)
    controls = sm.add_constant(frame[spec.controls])

    def residuals(values):
        return sm.WLS(values, controls, weights).fit().resid

    errors = weights * residuals(frame.y - frame[spec.treatments] @ effects)
    scores = frame[spec.instruments].apply(residuals).mul(errors, axis=0)
    scores = scores.groupby(frame.g if spec.cluster else frame.index).sum()
    factor = len(scores) / (len(scores) - 1) * (len(frame) - 1) / (len(frame) - controls.shape[1])
    return scores.sum() @ np.linalg.solve(factor * scores.T @ scores, scores.sum())


def holds(spans, value):
    return any((span.lower or -np.inf) <= value <= (span.upper or np.inf) for span in spans)


def shape(spans):
    return tuple((span.lower is not None, span.upper is not None) for span in spans)


@pytest.mark.parametrize("design", [*DESIGNS[:4], {**DESIGNS[3], "cluster": "g", "weights": "w"}])
def test_anderson_rubin_equals_brute_force_inversion(design):
    shapes = set()
    for seed, strength in enumerate([1, 0.3, *[0.1] * 5, *[0.0] * 5]):
        frame = study(seed=seed)
        change = (strength - 1) * (frame.z - 0.3 * frame.a + 0.5 * frame.z2)
        frame = frame.assign(d=frame.d + change, y=frame.y + change + 2 * frame.d2 - 2 * frame.z2)
        frame["y"] += frame.z3
        result = run(frame, **design)
        spans = row(result, "2sls").anderson_rubin
        critical = chi2.isf(0.05, len(result.spec.instruments))
        for value in np.tan(np.linspace(-1.57, 1.57, 25)) * 3:
            assert holds(spans, value) == (score_test(frame, result.spec, [value]) <= critical)
        for end in (end for span in spans for end in (span.lower, span.upper) if end is not None):
            assert score_test(frame, result.spec, [end]) == pytest.approx(critical, rel=1e-7)
        shapes.add(shape(spans))
    interval, rays, line = ((True, True),), ((False, True), (True, False)), ((False, False),)
    assert shapes >= {interval, rays, line}


def test_anderson_rubin_is_empty_when_the_instruments_disagree():
    frame = study(2000)
    result = run(frame.assign(y=frame.y + 2 * frame.z2), instruments=["z", "z2"])
    assert row(result).anderson_rubin == []
    assert row(result).overidentification.p_value < 1e-6
    assert sum("empty" in text or "disagree" in text for text in result.warnings) == 2


def test_anderson_rubin_for_two_treatments_is_the_projection_of_the_joint_set():
    frame = study()
    result = run(frame, **DESIGNS[4])
    (span,) = row(result, "2sls", "d").anderson_rubin
    for end in (span.lower, span.upper):
        least = minimize_scalar(
            lambda other, end=end: score_test(frame, result.spec, [end, other]), (0, 0.1)
        )
        assert least.fun == pytest.approx(chi2.isf(0.05, 3), rel=1e-5)


@pytest.mark.parametrize("instruments", [["z"], ["z", "z2"]])
def test_anderson_rubin_agrees_with_ivmodels_under_homoskedasticity(instruments):
    frame = study(100_000)
    shock, noise = np.random.default_rng(1).normal(size=(2, len(frame)))
    frame["d"] = 0.015 * (frame.z + frame.z2) + frame.a + shock
    frame["y"] = frame.d + frame.a + shock + noise
    (span,) = row(run(frame, instruments=instruments), "2sls").anderson_rubin
    arrays = [frame[names].to_numpy() for names in (instruments, ["d"], "y", ["a", "b", "c"])]
    quadric = inverse_anderson_rubin_test(*arrays[:3], C=arrays[3])
    ((low, high),) = ConfidenceSet.from_quadric(quadric).boundaries
    # The robust variance differs from the classical one by sampling error, about 1%.
    assert [span.lower, span.upper] == pytest.approx([low, high], abs=0.02 * (high - low))


def test_conditional_f_agrees_with_sanderson_and_windmeijer_under_homoskedasticity():
    frame = study(100_000).assign(one=1.0)
    result = run(frame, treatments=["d", "d2"], instruments=["z", "z2", "z3"])
    exogenous, instruments = frame[["one", "a", "b", "c"]], frame[["z", "z2", "z3"]]
    left = IV2SLS(frame.d, exogenous, frame.d2, instruments).fit().resids
    test = sm.OLS(left, instruments.join(exogenous)).fit().f_test(np.eye(7)[:3])
    found = row(result, "2sls", "d").first_stage.conditional_f_statistic
    assert found == pytest.approx(test.fvalue * 3 / 2, rel=0.02)


@pytest.mark.parametrize(
    "design",
    ["cluster_instruments, 10", "cluster_instruments, 20", "6 of 200 rows"],
)
def test_anderson_rubin_covers_where_the_wald_form_does_not(design):
    results = draws(design, learners=OLS, folds=2)
    assert all(covers(row(each).anderson_rubin) for each in results)
    assert {(each.verdict.status, row(each).overidentification) for each in results} == {
        ("weak", None)
    }


def test_one_instrument_is_weak_under_an_f_of_23():
    frame = study().assign(d=lambda f: f.d - 0.5 * f.z)
    result = run(frame)
    assert 10 < row(result).first_stage.f_statistic < 23
    assert row(result).first_stage.critical_value == pytest.approx(23.1, abs=0.01)
    assert (result.verdict.status, "under 23.1" in result.verdict.message) == ("weak", True)


def test_j_needs_ten_clusters_for_each_instrument():
    result = run(study().assign(g=lambda f: f.g // 2), instruments=["z", "z2", "z3"], cluster="g")
    assert (result.verdict.status, row(result).overidentification) == ("identified", None)
    assert any("no over-identification test" in text for text in result.warnings)


def test_repetitions_aggregate_by_the_median_rule():
    found = pool([{"estimate": value, "std_error": 1.0} for value in (1.0, 2.0, 4.0)])
    assert found == {"estimate": 2, "std_error": math.sqrt(2)}


@pytest.mark.parametrize("method", ["nnls", "nnls1"])
def test_stacking_weights_solve_their_problem(method):
    random = np.random.default_rng(0)
    predictions, weights = random.normal(size=(4, 300)), random.uniform(1, 5, 300)
    target = [0.8, 0.5, -0.4, 0.1] @ predictions + random.normal(size=300)
    expected = minimize(
        lambda w: np.average((target - w @ predictions) ** 2, weights=weights),
        np.full(4, 0.25),
        method="SLSQP",
        bounds=[(0, None)] * 4,
        constraints=[{"type": "eq", "fun": lambda w: w.sum() - 1}] if method == "nnls1" else [],
        tol=1e-14,
    )
    found = stacking_weights(method, target, predictions, weights)
    np.testing.assert_allclose(found, expected.x, atol=1e-6)


def test_two_way_errors_of_cross_fitted_rows_are_those_of_leaving_out_each_cluster():
    frame = study(600).assign(h=np.arange(600) % 12, g=np.arange(600) // 40)
    result = run(frame, model="plr", instruments=[], cluster=["g", "h"], keep_residuals=True)
    left = result.residuals[["residual:ols:y", "residual:ols:d"]]
    y, d = (left - left.mean()).to_numpy().T

    def jackknife(clusters):
        others = (clusters != each for each in clusters.unique())
        return sum((d[k] @ y[k] / (d[k] @ d[k]) - d @ y / (d @ d)) ** 2 for k in others)

    g, h, both = map(jackknife, [frame.g, frame.h, 100 * frame.g + frame.h])
    expected = max(g + h - both, g, h) * 12 / 11 * 599 / 598
    assert row(result, "ols").std_error == pytest.approx(expected**0.5)
