"""Formulas against pyfixest, and constraints that follow the variables."""

import random

import numpy as np
import pyfixest
import pytest

import ivstack
from ivstack import ProblemError, census
from tests.support import EVERY_KIND, OLS, numbers, row, study

FORMULAS = [
    "y ~ 1 | d ~ z",
    "y ~ a + b + c | d ~ z",
    "y ~ a | g | d ~ z",
    "y ~ 1 | g + year | d ~ z",
    "y ~ a | region^year | d ~ z + z2",
    "y ~ a | g + region^b | d ~ z",
    "log(wage) ~ a + I(a**2) + C(region) | g + year | d ~ z",
    "np.log(wage) ~ np.sqrt(w) + np.exp(a) | d ~ z",
    "y ~ a*c | d ~ z",
    "y ~ a + a:b + b:c | d ~ z",
    "y ~ (a + c)*b | d ~ z",
    "y ~ a*b*c - a:b:c | d ~ z",
    "y ~ a*b:c | d ~ z",
    "y ~ C(year) + region | d ~ z",
    "y ~ C(region)*C(b) + a | d ~ z",
    "y ~ C(region):a | d ~ z",
    "y ~ region*a | year | d ~ z",
    "y ~ a | d ~ z:C(region)",
    "y ~ a | d ~ z + z:b + I(z2**2)",
    "y ~ a | d ~ C(year)",
    "I(y / w) ~ I(a > 0) + I(a * c / 2) | I(2 * d) ~ I(z + z2)",
    "y ~ `odd name` + a | log(w) ~ z3",
    "y ~ d + a + C(region)",
    "y ~ I(2 * d) + a*c | g + year",
]


@pytest.fixture(scope="module")
def frame():
    frame, draw = study(1500), np.random.default_rng(1)
    frame["region"] = draw.choice(["east", "north", "south"], len(frame))
    frame["year"] = draw.integers(2000, 2005, len(frame))
    frame["d"] += 0.4 * (frame.year - 2002)
    return frame.assign(wage=np.exp(frame.y), **{"odd name": frame.c})


def estimate(frame, formula, **fields):
    model = "pliv" if formula.count("~") == 2 else "plr"
    return ivstack.estimate(frame, {"formula": formula, "model": model, "learners": OLS} | fields)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("clustered", [False, True])
def test_against_pyfixest(frame, formula, clustered):
    ours = estimate(frame, formula, **{"cluster": "g", "weights": "w"} if clustered else {})
    options = {"vcov": {"CRV1": "g"}, "weights": "w"} if clustered else {"vcov": "hetero"}
    theirs = pyfixest.feols(formula, frame, **options, fixef_tol=1e-10)
    name = ours.spec.treatments[0].replace(" ", "")
    (line,) = (line for key, line in theirs.tidy().iterrows() if key.replace(" ", "") == name)
    found = row(ours, "2sls") if ours.spec.instruments else ours.ols[0]
    assert (found.estimate, found.std_error) == pytest.approx(list(line.iloc[:2]), rel=1e-6)


def test_least_squares_and_the_reduced_form_against_pyfixest(frame):
    design = {"cluster": ["g", "year"], "weights": "w"}
    ours = estimate(frame, "y ~ a | region | d + d2 ~ z + z2 + z3", **design)
    forms = [row(ours, "2sls", name).reduced_form.coefficients for name in ("d", "d2")]
    assert forms[0] == forms[1]
    for found, terms in [(ours.ols, "d + d2"), (forms[0], "z + z2 + z3")]:
        fit = pyfixest.feols(f"y ~ {terms} + a | region", frame, "hetero", weights="w")
        assert [each.estimate for each in found] == pytest.approx(list(fit.coef())[:-1])
    ours = estimate(frame, "y ~ a | region | d ~ z", cluster="g", weights="w")
    for found, term in [(ours.ols[0], "d"), (row(ours, "2sls").reduced_form.coefficients[0], "z")]:
        fit = pyfixest.feols(f"y ~ {term} + a | region", frame, {"CRV1": "g"}, weights="w")
        assert found.std_error == pytest.approx(fit.se()[term])
    for each in ours.estimates:
        slopes = each.reduced_form.coefficients[0], each.first_stage.coefficients[0]
        assert slopes[0].estimate / slopes[1].estimate == pytest.approx(each.estimate)


def test_the_resolved_spec_shows_the_roles_and_runs_again(frame):
    result = estimate(frame, "log(Wage) ~ a + a^2 + C(year) + year:b | region^b | d ~ z*b + b")
    assert result.spec.model_dump(include={"formula", "outcome", "controls", "fixed_effects"}) == {
        "formula": None,
        "outcome": "log(Wage)",
        "controls": ["a", "a^2", "year", "year:b"],
        "fixed_effects": ["region^b"],
    }
    assert estimate(frame, "y ~ a | I(c^2 > 1)^b | d ~ z").fixed_effects[0].levels == 4
    assert result.spec.categorical == ["year"]
    assert numbers(ivstack.estimate(frame, result.spec)) == numbers(result)
    squared = estimate(frame, "y ~ a + I(a * a) | d ~ z")
    assert numbers(estimate(frame, "y ~ a + a^2 | d ~ z")) == pytest.approx(numbers(squared))


def test_with_no_instrument_the_treatments_may_be_named(frame):
    spec = estimate(frame, "y ~ a + d + c + d2", treatments=["d2", "d"]).spec
    assert (spec.treatments, spec.controls) == (["d2", "d"], ["a", "c"])
    assert "'d:a' is made from 'd'" in estimate(frame, "y ~ d*a").warnings[0]


@pytest.mark.parametrize(
    ("formula", "fields", "words"),
    [
        ("y ~ a + b^c | d ~ z", {}, "Write a power as"),
        ("y ~ a - 1 | d ~ z", {}, "(y ~ a - ▸1 | d ~ z): The intercept"),
        ("y - d2 ~ a | d ~ z", {}, "To subtract"),
        ("y + d2 ~ a | d ~ z", {}, "one outcome"),
        ("y ~ a | d ~ z | g", {}, "in this order"),
        ("y ~ a/c | d ~ z", {}, "inside I()"),
        ("y ~ a + lg(c) | d ~ z", {}, "In 'formula', at character 9"),
        ("y ~ a + log(cc) | d ~ z", {}, "In 'formula', at character 13"),
        ("y ~ d + a | z + a", {"model": "pliv"}, "| treatment ~ instrument"),
        ("y ~ a | d ~ z", {"controls": ["c"]}, "either 'formula' or 'controls'"),
        ("y ~ a + d | d ~ z", {}, "listed twice"),
        ("y ~ 1", {}, "'treatments' is required"),
        ("y ~ " + "*".join(f"I(a + {n})" for n in range(40)), {}, "over 2,000 terms"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_refusals(frame, formula, fields, words):
    with pytest.raises(ProblemError) as caught:
        estimate(frame, formula, **fields)
    assert words in str(caught.value)


def test_a_mangled_formula_runs_or_is_refused(frame):
    words = "1 0 ( ) + - * : ^ | ~ y d z region C(region) C(a>0) I(1) C(true) true log(region) 2"
    draw, outcomes = random.Random(0), set()
    for _ in range(250):
        parts = draw.choice(FORMULAS).replace("*", " * ").replace(":", " : ").split()
        parts[draw.randrange(len(parts))] = draw.choice(words.split())
        try:
            outcomes.add(estimate(frame[:150], " ".join(parts), folds=2).rows_used > 0)
        except ProblemError as error:
            outcomes.add(error.status)
    assert outcomes == {True, 422}


def test_constraints_follow_the_variables():
    frame = census.census80()[:20_000]
    design = {"derived": {"girl1st": "1 - boy1st"}, "learners": EVERY_KIND, "folds": 2}
    formula = "workedm ~ girl1st + I(2 * boy2nd) + boy1st:agem1 | morekids ~ I(boy1st == boy2nd)"
    assert estimate(frame, formula, **design).verdict.status == "collapsed"
    result = estimate(frame, formula, **design, forbidden_interactions=[["boy1st", "boy2nd"]])
    assert result.verdict.status == "identified"
    pairs = [["girl1st", "I(2 * boy2nd)"], ["boy1st:agem1", "I(2 * boy2nd)"]]
    assert result.spec.forbidden_interactions == pairs
    assert {frozenset(each.pair) for each in result.constraint_checks} == set(map(frozenset, pairs))
    assert ivstack.estimate(frame, result.spec, learners=OLS).spec.forbidden_interactions == pairs


@pytest.mark.parametrize("terms", ["a*b", "I(a + b)", "c + twice", "C(b):a", "a | b^year^sign"])
def test_a_forbidden_product_is_refused(frame, terms):
    derived = {"sign": "a > 0", "once": "sign * b", "twice": "2 * once"}
    design = {"derived": derived, "forbidden_interactions": [["a", "b"]]}
    with pytest.raises(ProblemError, match="is made from both 'a' and 'b'"):
        estimate(frame, f"y ~ b + {terms} | d ~ z", **design)
