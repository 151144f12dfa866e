"""Slopes by level: those that a spec asks for, and those that a large category needs."""

import numpy as np
import pandas as pd
import pytest
from linearmodels.iv import IV2SLS
from scipy.special import expit

import ivstack
from benchmarks.designs import instrumented
from benchmarks.grouped_designs import group_slopes, unit_trends
from ivstack_schemas.problem import ProblemError
from tests.support import OLS, QUICK, draws, miss, row


@pytest.mark.parametrize(
    "right",
    [
        "x + C(unit):year | unit + year",
        "x | unit[year] + year",
        "x | unit + unit[[year]] + year",
        "x + C(unit)*year | year",
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_absorbed_trends_equal_their_dummies(right, weights):
    frame = unit_trends(np.random.default_rng(0))[0].assign(w=1 + np.arange(600) % 7)
    units, years = (pd.get_dummies(frame[n], prefix=n, dtype=float) for n in ("unit", "year"))
    trends = units.mul(frame.year - 2006, axis=0).add_suffix(" trend")
    exogenous = pd.concat([frame.x, units, years.iloc[:, 1:], trends.iloc[:, 1:]], axis=1)
    model = IV2SLS(frame.y, exogenous, frame.d, frame.z, weights=weights and frame.w)
    peer = model.fit(cov_type="clustered", clusters=frame.unit)
    spec = {"cluster": "unit", "weights": weights, "learners": OLS}
    result = ivstack.estimate(frame, formula=f"y ~ {right} | d ~ z", **spec)
    assert row(result, "2sls").estimate == pytest.approx(peer.params.d, rel=1e-8)
    # As in fixest, K counts d, x, the 12 years and all 50 slopes, but not the nested intercepts.
    factor = 50 / 49 * 599 / (600 - 64)
    assert row(result, "2sls").std_error == pytest.approx(peer.std_errors.d * factor**0.5, rel=1e-6)
    assert ivstack.estimate(frame, result.spec).headline == result.headline


def test_the_learners_do_not_lose_trends():
    results = draws("unit_trends", learners=QUICK)
    assert max(miss(results, "stacking"), miss(results, "balanced")) < 3


def test_a_constraint_binds_a_slope():
    frame = unit_trends(np.random.default_rng(0))[0]
    with pytest.raises(ProblemError, match="made from both"):
        ivstack.estimate(
            frame, formula="y ~ x | unit[x] | d ~ z", forbidden_interactions=[["unit", "x"]]
        )


@pytest.mark.parametrize(
    ("levels", "size", "spec"),
    [(50, 100, {}), (51, 100, {}), (400, 8, {}), (51, 30, {"cluster": "group"})],
)
def test_a_listed_category_interacts_whether_or_not_it_is_absorbed(levels, size, spec):
    frame, spec = group_slopes(np.random.default_rng(1), levels, size, **spec)
    result = ivstack.estimate(frame, spec, learners=QUICK)
    assert bool(result.fixed_effects) == (levels > 50)
    assert miss([result], "balanced") < 3 < miss([result], "2sls")
    apart = ivstack.estimate(frame, spec, learners=QUICK, forbidden_interactions=[["x", "group"]])
    assert miss([apart], "balanced") > 10


def test_a_set_of_dummies_interacts_like_its_category():
    frame, spec = group_slopes(np.random.default_rng(1), 60, 30)
    dummies = pd.get_dummies(frame.group, prefix="in", drop_first=True)
    spec |= {"controls": ["x", *dummies], "categorical": [], "learners": QUICK}
    assert miss([ivstack.estimate(frame.join(dummies), spec)], "balanced") < 3


@pytest.mark.parametrize(("rows", "levels"), [(1300, 13), (1299, 13), (3000, 30), (3000, 150)])
def test_an_instrument_that_is_a_category_times_a_control_collapses(rows, levels):
    random, group = np.random.default_rng(0), np.arange(rows) % levels
    x, other = random.normal(size=(2, rows))
    columns = {"x": x, "group": group, "other": other}
    frame, spec = instrumented(random, random.normal(size=levels)[group] * x, x, columns)
    spec |= {"controls": list(columns), "categorical": "group", "learners": OLS}
    verdict = ivstack.estimate(frame, spec).verdict
    assert (verdict.status, verdict.culprits) == ("collapsed", ["x", "group"])
    cured = {"forbidden_interactions": verdict.suggested_forbidden_interactions}
    assert ivstack.estimate(frame, spec | cured).verdict.status == "identified"


@pytest.mark.parametrize(("strength", "status"), [(0, "identified"), (1, "weak")])
def test_slopes_on_a_product_cannot_be_held_and_the_verdict_says_so(strength, status):
    random = np.random.default_rng(0)
    (a, b, c, z, shock), level = random.normal(size=(5, 6000)), random.integers(200, size=6000)
    first, second = random.normal(size=(2, 200))[:, level]
    confounder = first * c + strength * second * a * b
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "level": level, "z": z + confounder})
    frame = frame.assign(d=frame.z + shock, y=frame.z + 2 * shock + confounder)
    found = ivstack.estimate(frame, formula="y ~ a + b + c + C(level) | d ~ z")
    assert found.verdict.status == status
    assert ("'level', 'a' and 'b' together" in found.verdict.message) == bool(strength)
    assert ("**weak**: confounding is left over." in found.to_markdown()) == bool(strength)


def test_slopes_on_a_product_are_absorbed_where_the_instrument_barely_shows_them():
    random = np.random.default_rng(0)
    (a, b, c, z, shock), level = random.normal(size=(5, 12_000)), random.integers(120, size=12_000)
    first, second = random.normal(size=(2, 120))[:, level]
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "level": level, "z": z + first * c})
    frame["z"] += 0.05 * second * a * b
    frame = frame.assign(d=frame.z + shock, y=frame.z + 2 * shock + first * c + 3 * second * a * b)
    spec = {"formula": "y ~ a + b + c + C(level) | d ~ z"}
    found = ivstack.estimate(frame, spec)
    apart = ivstack.estimate(frame, spec, forbidden_interactions=[["level", "a"]])
    misses = [abs(x.headline[0].estimate - 1) / x.headline[0].std_error for x in (found, apart)]
    assert found.verdict.status == "identified"
    assert misses[0] < 3 < misses[1]


@pytest.mark.parametrize("model", ["ate", "att"])
@pytest.mark.parametrize("effect_at", [lambda x: 1 + x, lambda x: 1 + (abs(x) < 1)])
def test_slopes_by_level_do_not_pull_a_varying_effect_toward_the_overlap(model, effect_at):
    random = np.random.default_rng(0)
    x, level = random.normal(size=30_000), random.integers(300, size=30_000)
    confounder, effects = random.normal(size=300)[level] * x, effect_at(x)
    d = 1 * (random.random(30_000) < expit(np.clip(confounder, -3, 3)))
    y = effects * d + confounder + 0.5 * random.normal(size=30_000)
    frame = pd.DataFrame({"x": x, "level": level, "d": d, "y": y})
    (found,) = ivstack.estimate(frame, model=model, formula="y ~ d + x + C(level)").headline
    effect = np.average(effects, weights=d if model == "att" else None)
    assert abs(found.estimate - effect) < 3 * found.std_error
