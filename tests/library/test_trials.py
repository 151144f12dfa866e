"""Strata, several arms, missing controls and rare events."""

import numpy as np
import pandas as pd
import pytest

import ivstack
from benchmarks.grouped_designs import rare_outcome, rare_treatment, strata, three_arms
from ivstack_schemas.problem import ProblemError
from tests.support import OLS, QUICK, draws, miss, numbers, row, run, study


@pytest.fixture(scope="module")
def trial():
    """Three of its 60 strata have no untreated row."""
    frame = strata(np.random.default_rng(0), 20)[0].assign(z=lambda f: f.d.mask(f.stratum < 3, 1))
    return frame.assign(d=frame.z * (frame.x0 > -1), w=1 + frame.index % 3)


def stratified(frame, name, among):
    """The strata's differences in means, weighted by the rows `among` them."""
    means = frame.assign(v=frame[name] * frame.w).groupby(["stratum", "z"])[["v", "w"]].sum()
    gaps = (means.v / means.w).unstack().diff(axis=1)[1].dropna()
    return np.average(gaps, weights=(frame.w * among).groupby(frame.stratum).sum()[gaps.index])


@pytest.mark.parametrize("model", ["ate", "att", "late"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_strata_give_the_mean_of_their_differences(trial, model, weights):
    formula = "y ~ 1 | stratum | d ~ z" if model == "late" else "y ~ z | stratum"
    result = ivstack.estimate(trial, formula=formula, model=model, weights=weights, learners=OLS)
    frame = trial if weights else trial.assign(w=1)
    expected = stratified(frame, "y", frame.z if model == "att" else 1)
    expected /= stratified(frame, "d", 1) if model == "late" else 1
    assert numbers(result)[-6::2] == pytest.approx([expected] * 3, rel=1e-8)
    assert (result.strata_dropped, result.rows_singleton, result.rows_used) == (3, 60, 1140)
    assert any("3 of the 60 strata" in text for text in result.warnings)


def test_matched_pairs_have_the_error_of_their_differences():
    frame = strata(np.random.default_rng(0), 2)[0]
    gaps = (frame.y * (2 * frame.d - 1)).groupby(frame.stratum).sum()
    result = ivstack.estimate(frame, formula="y ~ d | stratum", model="ate", learners=OLS)
    assert numbers(result) == pytest.approx([gaps.mean(), gaps.sem()] * 3, rel=0.002)


def test_a_large_category_makes_strata_unasked(trial):
    asked, unasked = (
        ivstack.estimate(trial, formula=f"y ~ z + x0 {each}", model="ate", learners=OLS)
        for each in ("| stratum", "+ C(stratum)")
    )
    assert numbers(unasked) == pytest.approx(numbers(asked))


def test_strata_that_all_lack_an_arm_are_named(trial):
    with pytest.raises(ProblemError, match="60 of the 60 strata of 'stratum' lack an arm"):
        ivstack.estimate(trial, formula="y ~ I(stratum > 30) | stratum", model="ate")


@pytest.mark.parametrize("model", ["plr", "ate"])
def test_a_categorical_treatment_has_an_effect_for_each_level(model):
    frame, spec = three_arms(np.random.default_rng(0), model)
    spec |= {"learners": QUICK, "categorical": []}
    frame = frame.assign(d=pd.Categorical(frame.d.astype(int)), half=frame.index % 2)
    result = ivstack.estimate(frame, spec, by="half")
    for rows in (result.headline, *(level.estimates[-2:] for level in result.groups.levels)):
        assert [each.treatment for each in rows] == ["d=2", "d=3"]
        for each, effect in zip(rows, (0.5, -1), strict=True):
            assert abs(each.estimate - effect) < 3 * each.std_error < 0.6
    again = ivstack.estimate(frame, result.spec)
    assert (again.headline, again.warnings) == (result.headline, result.warnings)
    assert "'d' is a category, and each effect is against its level '1'." in result.warnings


def test_each_of_several_arms_has_its_effect_on_everyone():
    """Those who would gain most from arm 1 choose arm 2, which a comparison of two arms misses."""
    random = np.random.default_rng(0)
    x, error = random.normal(size=(2, 8000))
    arm = np.argmax(np.outer(x, [0, 0, 1.2]) + random.gumbel(size=(8000, 3)), axis=1)
    frame = pd.DataFrame({"y": (1 + x) * (arm == 1) + x + error, "arm": arm, "x": x})
    first = ivstack.estimate(frame, formula="y ~ C(arm) + x", model="ate", learners=OLS).headline[0]
    assert abs(first.estimate - 1) < 3 * first.std_error < 0.15


def test_the_levels_of_a_treatment_are_its_dummies():
    frame = study().assign(arm=lambda f: np.array(["a", "b", "c"])[np.digitize(f.d, [-1, 1])])
    frame = frame.assign(B=frame.arm == "b", C=frame.arm == "c")
    design = {"instruments": ["z", "z2"]}
    result = run(frame, treatments="arm", **design)
    assert numbers(result) == pytest.approx(numbers(run(frame, treatments=["B", "C"], **design)))
    with pytest.raises(ProblemError, match="fewer 'instruments'"):
        run(frame, treatments="arm")
    with pytest.raises(ProblemError, match="with two values"):
        run(frame, treatments="arm", model="att", instruments=[])
    with pytest.raises(ProblemError, match=r"40 levels.*I\(1 \* g\)"):
        run(frame, treatments="g", categorical="g")


def test_missing_controls_can_be_kept():
    frame = study().assign(k=lambda f: np.array(["u", "v", "w"])[f.g % 3])
    gap, design = frame.index % 5 == 0, {"controls": ["a", "b", "c", "k"]}
    holed = frame.assign(a=frame.a.mask(gap), c=frame.c.mask(gap), k=frame.k.mask(frame.g < 4))
    assert "dropped only because a control is missing" in run(holed, **design).warnings[0]
    kept = run(holed, missing_controls="keep", **design)
    assert (kept.rows_used, kept.spec.controls[4:]) == (400, ["a missing", "k missing"])
    by_hand = holed.fillna({"a": 0, "c": 0, "k": "none"}).assign(gap=gap)
    expected = run(by_hand, controls=["a", "b", "c", "k", "gap"])
    assert numbers(kept) == pytest.approx(numbers(expected))
    assert ivstack.estimate(holed, kept.spec).spec == kept.spec
    assert run(holed, missing_controls="keep", by="k", **design).rows_used < 400


@pytest.mark.parametrize("model", ["ate", "plr"])
def test_too_few_events_are_weak_and_enough_are_not(model):
    for rate, status in ((0.002, "weak"), (0.1, "identified")):
        frame, spec = rare_outcome(np.random.default_rng(1), rate)
        result = ivstack.estimate(frame, spec, model=model, learners=OLS)
        verdict = result.verdict
        assert ("**weak**: the outcome has too few" in result.to_markdown()) == (status == "weak")
        assert verdict.status == status
        assert ("too few events" in verdict.message) == (status == "weak")


@pytest.mark.parametrize("model", ["ate", "att"])
def test_a_rare_treatment_is_not_clipped(model):
    results = draws(f"rare_treatment, {model}", learners=OLS)
    assert miss(results, "balanced") < 3
    for result in results:
        assert row(result).overlap.clipped < 120
        assert row(result).std_error > 0.1  # About 60 rows are treated.
    frame, spec = rare_treatment(np.random.default_rng(0), "ate")
    assert row(ivstack.estimate(frame, spec, trim=0.01, learners=OLS)).overlap.clipped > 10_000
