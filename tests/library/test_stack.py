"""The presets, and the marking of poor fits."""

import numpy as np
import pandas as pd
import pytest

import ivstack
from benchmarks import designs
from tests.support import design_of, draws, miss, numbers, row, run, study


def test_auto_is_the_default_obeys_the_constraints_and_repeats_from_its_resolved_spec():
    frame, spec = designs.panel(np.random.default_rng(0), bend=1)
    result = ivstack.estimate(frame, spec | {"forbidden_interactions": [["x1", "x2"]], "folds": 2})
    names = ["lasso", "ridge", "spline", "xgboost", "spline_xgboost", "balanced"]
    assert [check.learner for check in result.constraint_checks] == names
    assert max(check.max_double_difference for check in result.constraint_checks) < 1e-5
    again = ivstack.estimate(frame, result.spec.model_dump(mode="json"))
    assert (again.spec, numbers(again)) == (result.spec, numbers(result))


@pytest.mark.parametrize(
    "design", [{"controls": []}, {"controls": ["b"], "fixed_effects": "g"}, {"cluster": ["g", "k"]}]
)
def test_auto_on_bare_designs(design):
    result = run(study().assign(k=np.arange(400) % 9), learners="auto", folds=2, **design)
    assert row(result).estimate == pytest.approx(row(result, "2sls").estimate, abs=0.1)


def test_published_and_kinds_stand_for_their_learners():
    written = ["lasso", "ridge", *({"kind": "xgboost", "learning_rate": r} for r in (0.01, 0.03))]
    assert (
        design_of(study(), learners="published").spec == design_of(study(), learners=written).spec
    )


@pytest.mark.parametrize(("rows", "columns"), [(60, 3), (400, 12), (400, 100), (5000, 60)])
def test_auto_sizes_its_dictionaries_to_the_data(rows, columns):
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(rows, columns))).add_prefix("x")
    spec = design_of(study(rows).join(wide), controls=list(wide), learners="auto").spec
    _, ridge, spline, *_ = spec.learners
    assert ridge.degree == {3: 2, 12: 2}.get(columns, 1)
    assert spline.knots * columns <= min(rows / 4, 300)
    assert spline.products == (columns <= 12)


def test_learners_that_underfit_are_marked_and_the_others_are_not():
    frame, spec = designs.skewed(np.random.default_rng(0), 500, np.positive)
    slow = {"kind": "xgboost", "rounds": 100, "learning_rate": 0.01}
    result = run(frame, **spec | {"learners": ["ols", "spline", slow]})
    assert [each.poor_fit for each in result.estimates] == [False] * 4 + [True, False]
    alone = run(frame, **spec | {"learners": [slow]})
    assert [each.poor_fit for each in alone.estimates] == [False, True, True, False]
    assert alone.headline[0].estimate == pytest.approx(0.5, abs=3 * alone.headline[0].std_error)


def test_linear_controls_are_poor_only_where_they_move_the_estimate():
    frame = study(2000).assign(y=lambda f: f.y + f.c**2)
    harmless, confounded = (
        run(frame.assign(z=frame.z + bend * frame.c**2), learners=["spline"]) for bend in (0, 0.3)
    )
    assert [row(each, "2sls").poor_fit for each in (harmless, confounded)] == [False, True]


@pytest.mark.parametrize("design", ["skewed", "nonlinear_panel"])
def test_auto_finds_the_effect_that_2sls_misses(design):
    results = draws(design, folds=2)
    assert max(miss(results), miss(results, "balanced")) < 3 < 10 < miss(results, "2sls")
    assert all(row(each, "2sls").poor_fit for each in results)


def test_one_collapsed_level_among_many_is_found():
    frame = study(6000)
    judge = np.where((frame.a > 1.5), 77, np.random.default_rng(1).integers(60, size=6000))
    result = run(frame.assign(judge=judge), instruments=["judge"], categorical=["judge"], folds=2)
    assert (result.verdict.status, result.verdict.culprits) == ("collapsed", ["a"])
