"""What `late`, `ate` and `att` share: logistic learners, overlap, compliers and refusals."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import ivstack
from benchmarks.model_designs import compliers
from ivstack import ProblemError
from ivstack.census import SPEC
from tests.support import EVERY_KIND, OLS, numbers, row, run, study

ATE = {"model": "ate", "instruments": []}
PROPENSITY = {"learners_by_role": {"outcome": OLS}, "keep_residuals": True, "folds": 2}


def trial(index=lambda f: f.a, rows=1000):
    """`index` gives the log odds of the treatment. The instrument is binary too."""
    frame, random = study(rows), np.random.default_rng(5)
    frame = frame.assign(e=random.integers(2, size=rows), z=1 * (frame.z > 0))
    return frame.assign(p=expit(index(frame)), d=lambda f: 1 * (random.random(rows) < f.p))


def test_every_kind_learns_a_probability_and_their_weights_sum_to_one():
    frame = trial(lambda f: 1.5 * f.a * f.b - 1, 4000)
    shallow = [each | {"max_depth": 2} if "rounds" in each else each for each in EVERY_KIND]
    result = run(frame, **ATE, **PROPENSITY, learners=shallow)
    learners = result.nuisances[-1].learners
    assert sum(each.weight for each in learners) == pytest.approx(1)
    for name in ["stacking", *(each.name for each in learners)]:
        found = frame.d - result.residuals[f"residual:{name}:d"]
        assert found.between(0, 1).all()
        assert np.mean((found - frame.p) ** 2) < frame.p.var() / 2, name


def test_constraints_hold_on_the_logit_scale():
    frame = trial(lambda f: 2 * (f.b ^ f.e) + f.b + f.e - 2)
    design = {"controls": ["b", "e"], "forbidden_interactions": [["b", "e"]]}
    result = run(frame, **ATE, **PROPENSITY, **design, learners=EVERY_KIND)
    first = result.residuals.fold == 1
    for each in result.nuisances[-1].learners:
        odds = logit(frame.d - result.residuals[f"residual:{each.name}:d"])[first]
        corners = odds.groupby([frame.b, frame.e]).mean()
        assert corners @ [1, -1, -1, 1] == pytest.approx(0, abs=1e-4)
        assert np.ptp(corners) > 0.1


def test_repeated_rows_give_the_weighted_logit_of_all_rows():
    frame = trial().assign(a=lambda f: f.a.round())
    design = {"controls": ["a", "b"], "weights": "w", "fold_column": "fold"}
    found = frame.d - run(frame, **ATE, **PROPENSITY, **design).residuals["residual:ols:d"]
    train, test = frame[frame.fold == 0], frame[frame.fold == 1]
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    peer.fit(train[["a", "b"]], train.d, train.w)
    np.testing.assert_allclose(found[test.index], peer.predict_proba(test[["a", "b"]])[:, 1], 1e-8)


@pytest.mark.parametrize("model", [ATE, ATE | {"model": "att"}, {"model": "late"}])
def test_weights_act_as_repeated_rows(model):
    frame = trial(lambda f: f.a + 2 * f.z - 1).assign(w=lambda f: f.w.round())
    weighted = run(frame, **model, weights="w", fold_column="fold")
    repeated = run(frame.loc[frame.index.repeat(frame.w)], **model, fold_column="fold")
    assert numbers(weighted)[::2] == pytest.approx(numbers(repeated)[::2])
    assert weighted.robustness_value == pytest.approx(repeated.robustness_value)


def test_a_group_that_is_never_treated_spoils_the_ate_but_not_the_att():
    frame = trial().assign(d=lambda f: f.d * f.b)
    ate, att = run(frame, **ATE, keep_residuals=True), run(frame, **ATE | {"model": "att"})
    assert (ate.verdict.status, att.verdict.status) == ("weak", "identified")
    assert "Overlap is poor" in ate.verdict.message
    found = frame.d - ate.residuals["residual:stacking:d"]
    assert row(ate).overlap.clipped == sum(found < 0.01) >= sum(frame.b == 0)
    assert ate.propensities.zeros[0] == sum(found[frame.d == 0] < 0.04)
    assert f"{row(ate).overlap.clipped} rows were clipped" in ate.warnings[-1]
    assert run(frame.assign(d=1 - frame.d), **ATE | {"model": "att"}).verdict.status == "weak"
    assert row(run(frame, **ATE, trim=0.3)).overlap.clipped > row(ate).overlap.clipped


@pytest.mark.parametrize(
    ("rule", "culprits", "curable"),
    [
        (lambda f: f.b ^ f.e, ["b", "e"], True),
        (lambda f: f.b & f.e, ["b", "e"], False),  # A logit needs no interaction for it.
        (lambda f: 1 * (f.a > 0), ["a"], False),
        (lambda f: 1 - f.b, ["b"], False),
    ],
)
@pytest.mark.parametrize(("model", "column"), [(ATE, "d"), ({"model": "late"}, "z")])
def test_an_arm_that_the_controls_determine_collapses(model, column, rule, culprits, curable):
    frame, design = trial().assign(**{column: rule}), model | {"controls": ["a", "b", "e"]}
    verdict = run(frame, **design).verdict
    assert (verdict.status, verdict.culprits) == ("collapsed", culprits)
    assert verdict.suggested_forbidden_interactions == [culprits] * curable
    again = run(frame, **design, forbidden_interactions=[["b", "e"]])
    assert (again.verdict.status != "collapsed") == curable


def test_late_on_the_census_needs_the_constraint(census):
    spec = SPEC | {"model": "late", "learners": "auto", "checks": {"unconstrained": True}}
    result = ivstack.estimate(census, spec)
    assert (result.verdict.status, result.checks[0].verdict.status) == ("identified", "collapsed")
    assert row(result).estimate == pytest.approx(row(result, "2sls").estimate, abs=0.007)
    assert [mean.compliers is None for mean in result.compliers.means[:3]] == [True, True, False]


@pytest.mark.parametrize("reversed", [False, True])
@pytest.mark.parametrize("others", [0, 1])
def test_one_sided_non_compliance_and_who_complies(others, reversed):
    """Those with a positive x1 comply; the others always take it, or never."""
    frame, spec = compliers(np.random.default_rng(0), rows=20_000)
    frame["d"] = np.where(frame.x1 > 0, frame.z, others)
    frame = frame.assign(y=0.5 * frame.d + frame.x2 + study(20_000).z2, z=frame.z ^ reversed)
    trees = {"kind": "xgboost", "rounds": 20, "learning_rate": 0.5, "max_depth": 2}
    result = ivstack.estimate(frame, spec | {"learners": [*OLS, trees], "folds": 2})
    assert result.compliers.one_sided
    assert [each.role for each in result.nuisances].count("treatment") == 1
    assert result.compliers.share == pytest.approx(0.5, abs=0.015)
    assert result.compliers.means[0].compliers == pytest.approx(np.sqrt(2 / np.pi), abs=0.03)
    assert result.compliers.means[0].overall == pytest.approx(frame.x1.mean())
    assert row(result).estimate == pytest.approx(0.5, abs=3 * row(result).std_error)


def test_a_category_with_many_full_levels_stays_a_control():
    frame = trial(rows=4000).assign(g=np.arange(4000) % 55)
    result = run(frame, **ATE, controls=["a", "g"], categorical="g")
    assert (result.verdict.status, result.fixed_effects) == ("identified", [])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": "late", "instruments": "z2"}, "'z2' to be binary.*use 'pliv'"),
        ({"model": "late", "treatments": "d2"}, "'d2' to be binary.*use 'pliv'"),
        ({"model": "late", "instruments": ["z", "e"]}, "only one.*use 'pliv'"),
        ({"model": "late", "fixed_effects": ["g", "few"]}, "only one fixed effect.*use 'pliv'"),
        ({"model": "late", "fixed_effects": "g[a]"}, "no slopes.*use 'pliv'"),
        ({"model": "late", "checks": {"placebo": True}}, "placebo.*use 'pliv'"),
        ({"model": "late", "instruments": []}, "needs 'instruments'.*use 'ate'"),
        ({"model": "ate"}, "no 'instruments'.*use 'late'"),
        ({"model": "plr"}, "no 'instruments'.*use 'pliv'"),
        ({"instruments": []}, "needs 'instruments'.*use 'plr'"),
        ({"trim": 0.1}, "no propensity"),
        (ATE | {"controls": "g", "categorical": "g", "fixed_effects": "parity"}, "'parity', 'g'"),
        (ATE | {"treatments": ["d", "z"]}, "no row may have more than one"),
        (ATE | {"treatments": "rare"}, "only 9 have 'rare' = 1.*use 'plr'"),
        (ATE | {"treatments": "coded"}, '"ones": {"coded": 2}'),
        (ATE | {"treatments": "fold", "fold_column": "parity"}, "left to train on"),
    ],
)
def test_a_design_with_no_sound_meaning_is_refused(changes, words):
    frame = trial().assign(rare=np.arange(1000) < 9, coded=lambda f: f.d + 1)
    with pytest.raises(ProblemError, match=words) as refusal:
        run(frame.assign(few=frame.g % 8, parity=frame.fold), **changes)
    assert refusal.value.status == 422
