"""Each learner's fit on distinct rows, against another library's fit on all rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import linear_model as sk
from sklearn.model_selection import PredefinedSplit

from ivstack.learners import growing, ols, penalized, trees
from ivstack.learners.polynomial.curves import Curves
from ivstack.learners.polynomial.search import Search, ridge
from ivstack.learners.polynomial.terms import Dictionary
from ivstack_schemas.learners import ElasticNet, Lasso, Ols, RandomForest, Ridge, XGBoost
from tests.support import SPEC, numbers, run, study, training_on


@pytest.fixture(scope="module")
def survey():
    """3,000 weighted rows in 140 cells: the training set, all rows' controls, and the target."""
    frame = study(3000)
    frame = frame.assign(a=frame.a.round().clip(-3, 3), c=np.arange(3000) % 10)
    frame["y"] = np.sin(frame.a) * frame.b + frame.c / 10 + frame.z3
    training = training_on(frame, weights="w")
    assert training.controls.size <= 140
    return training, training.controls.values[:, training.cell], frame.y.to_numpy()


def standardized_terms(training, values):
    terms = Dictionary.of(training.controls.columns, 3).expand(values)[1:].T
    terms -= np.average(terms, axis=0, weights=training.weights)
    return terms / np.sqrt(np.average(terms**2, axis=0, weights=training.weights))


def test_ols_equals_least_squares_on_all_rows(survey):
    training, values, y = survey
    terms = standardized_terms(training, values)
    expected = sk.LinearRegression().fit(terms, y, training.weights).predict(terms)
    (model,) = ols.fit(training, [(Ols(degree=3), y)])
    np.testing.assert_allclose(model.predict(values), expected, atol=1e-9)


@pytest.mark.parametrize("penalty", [0.1, 0.003])
@pytest.mark.parametrize("learner", [Lasso(), Ridge(), ElasticNet(l1_ratio=0.3)])
def test_penalized_fits_agree_with_scikit_learn_at_the_same_penalty(survey, learner, penalty):
    training, values, y = survey
    reference = sk.Ridge(penalty * len(y))
    ratio = getattr(learner, "l1_ratio", 1)
    if learner.kind != "ridge":
        reference = sk.ElasticNet(penalty, l1_ratio=ratio, tol=1e-12, max_iter=100_000)
    reference.fit(standardized_terms(training, values), y, training.weights)
    search = Search(training, Dictionary.of(training.controls.columns, 3), [y], folds=2)
    solve = ridge if learner.kind == "ridge" else partial(penalized.descend, ratio, penalized.FINAL)
    slopes = solve(search.whole, 0, np.r_[penalty], None)
    assert np.abs(reference.coef_).max() > 0.05
    np.testing.assert_allclose(slopes[:, 0], reference.coef_, atol=1e-6)


def test_cross_validated_lasso_agrees_with_lasso_cv(survey):
    training, values, y = survey
    terms = standardized_terms(training, values)
    reference = sk.LassoCV(eps=1e-4, cv=PredefinedSplit(training.inner_folds(10)), tol=1e-6)
    expected = reference.fit(terms, y, training.weights).predict(terms)
    (model,) = penalized.fit(training, [(Lasso(degree=3), y)])
    # LassoCV scales the terms once, not in each inner fold, and may pick the next penalty.
    np.testing.assert_allclose(model.predict(values), expected, atol=0.01)


def test_boosting_on_distinct_rows_equals_xgboost_on_all_rows(survey):
    training, values, y = survey
    tuning = {"max_depth": 3, "learning_rate": 0.1, "reg_lambda": 5, "reg_alpha": 2, "gamma": 0.5}
    reference = xgb.XGBRegressor(n_estimators=60, **tuning)
    expected = reference.fit(values.T, y, sample_weight=training.weights).predict(values.T)
    (model,) = trees.fit(training, [(XGBoost(rounds=60, **tuning), y)])
    np.testing.assert_allclose(model.predict(values), expected, atol=1e-5)
    np.testing.assert_allclose(model.fitted[training.cell], expected, atol=1e-5)


@pytest.mark.parametrize(("subsample", "tolerance"), [(1, 1e-5), (0.632, 0.012)])
def test_forest_agrees_with_xgboosts_forest_mode_on_all_rows(survey, subsample, tolerance):
    """With sampled rows the two draw different samples; 0.012 is twice their noise."""
    training, values, y = survey
    tuning = {"max_depth": 6, "min_child_weight": 5, "subsample": subsample, "colsample_bynode": 1}
    reference = xgb.XGBRFRegressor(n_estimators=400, **tuning)
    expected = reference.fit(values.T, y, sample_weight=training.weights).predict(values.T)
    (model,) = trees.fit(training, [(RandomForest(trees=400, **tuning), y)])
    assert np.sqrt(np.mean((model.predict(values) - expected) ** 2)) < tolerance


def test_early_stopping_chooses_the_rounds_that_xgboost_does(survey):
    training, values, y = survey
    held = training.inner_folds(10) % 5 == 0
    reference = xgb.XGBRegressor(n_estimators=500, learning_rate=0.1, early_stopping_rounds=10).fit(
        values.T[~held],
        y[~held],
        sample_weight=training.weights[~held],
        eval_set=[(values.T[held], y[held])],
        sample_weight_eval_set=[training.weights[held]],
        verbose=False,
    )
    booster, _ = growing.grow(training, XGBoost(learning_rate=0.1, early_stopping_rounds=10), y)
    assert booster.num_boosted_rounds() == reference.best_iteration + 1 < 500
    (kept,) = trees.fit(
        training, [(XGBoost(learning_rate=0.1, early_stopping_rounds=10, refit=False), y)]
    )
    np.testing.assert_allclose(kept.predict(values), reference.predict(values.T), atol=1e-5)
    np.testing.assert_allclose(kept.fitted[training.cell], reference.predict(values.T), atol=1e-5)


def test_the_lasso_stops_down_its_path_at_the_penalty_that_the_whole_path_gives():
    frame = study(300).join(
        pd.DataFrame(np.random.default_rng(1).normal(size=(300, 60))).add_prefix("x")
    )
    training = training_on(frame, controls=["a", "c", *frame.filter(like="x")])
    search = Search(training, Dictionary.of(training.controls.columns), [frame.y.to_numpy()], 10)
    solve, path = partial(penalized.descend, 1.0, penalized.SEARCH), np.geomspace(3, 3e-4, 100)
    early, whole = (search.errors(solve, 0, path, stride) for stride in (10, 100))
    assert len(early) <= 60
    assert early.argmin() == whole.argmin()


def test_the_spline_is_a_ridge_that_leaves_its_linear_terms_alone(survey):
    training, values, y = survey
    basis = Curves(training.controls, frozenset(), knots=4, products=True)
    terms, roots = basis.expand(values).T, np.sqrt(training.weights)
    spreads = np.sqrt(np.cov(terms.T, aweights=training.weights, ddof=0).diagonal())
    penalties = (
        np.sqrt(0.1 * len(y)) * spreads * basis.roughness * (np.arange(basis.width) > basis.free)
    )
    system = np.vstack([terms * roots[:, None], np.diag(penalties)])
    expected = terms @ np.linalg.lstsq(system, np.r_[y * roots, np.zeros(basis.width)])[0]
    whole = Search(training, basis, [y], 2, basis.free, basis.roughness).whole
    found = terms @ whole.coefficients(0, whole.ridge(0, np.r_[0.1]))[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("shape", [np.log, np.sqrt, np.positive, lambda x: np.tanh(np.log(x))])
def test_the_spline_follows_a_skewed_control_in_any_unit(shape):
    frame = study(1000).assign(a=lambda f: np.exp(1.5 * f.a))
    frame["y"] = shape(frame.a) + 0.1 * frame.z3
    errors = [
        run(frame.assign(a=frame.a * k), learners=["spline"]).nuisances[0].mspe for k in (1, 1e6)
    ]
    assert errors[0] == pytest.approx(errors[1]) == pytest.approx(0.01, rel=0.15)


def test_cross_fitting_never_trains_on_the_row_that_it_predicts():
    frame = study()
    result = run(frame, fold_column="fold", keep_residuals=True)
    expected = pd.Series(0.0, frame.index)
    for fold in (0, 1):
        train, test = frame[frame.fold != fold], frame[frame.fold == fold]
        model = sk.LinearRegression().fit(train[SPEC["controls"]], train.y)
        expected[test.index] = test.y - model.predict(test[SPEC["controls"]])
    np.testing.assert_allclose(result.residuals["residual:ols:y"], expected, atol=1e-10)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_units_of_measurement_change_nothing(unit):
    frame = study()
    learners = [{"kind": "ridge"}, {"kind": "lasso"}, {"kind": "xgboost", "rounds": 20}]
    scaled = frame.assign(y=frame.y * unit, a=(frame.a + 1e4) * unit, b=7 - 2 * frame.b)
    expected = numbers(run(frame, learners=learners))
    # Single precision in the trees limits the agreement.
    assert np.divide(numbers(run(scaled, learners=learners)), unit) == pytest.approx(expected, 1e-3)
