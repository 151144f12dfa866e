"""Each learner's fit on distinct rows, against another library's fit on all rows."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import linear_model as sk
from sklearn.model_selection import PredefinedSplit

from ivstack.learners import ols, penalized, polynomial, trees
from ivstack.learners.polynomial.gram import Gram, Standardized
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
    if learner.kind != "ridge":
        ratio = getattr(learner, "l1_ratio", 1)
        reference = sk.ElasticNet(penalty, l1_ratio=ratio, tol=1e-12, max_iter=100_000)
    reference.fit(standardized_terms(training, values), y, training.weights)
    gram = Gram.of(polynomial.expand(training, Lasso(degree=3)), np.arange(len(y)), [y])
    slopes = penalized.solve(learner, Standardized(gram), 0, np.r_[penalty], penalized.FINAL)
    assert np.abs(reference.coef_).max() > 0.05
    np.testing.assert_allclose(slopes[:, 0], reference.coef_, atol=1e-6)


def test_cross_validated_lasso_agrees_with_lasso_cv(survey):
    training, values, y = survey
    terms = standardized_terms(training, values)
    reference = sk.LassoCV(eps=1e-4, cv=PredefinedSplit(training.inner_folds), tol=1e-6)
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
    held = training.inner_folds % 5 == 0
    reference = xgb.XGBRegressor(n_estimators=500, learning_rate=0.1, early_stopping_rounds=10).fit(
        values.T[~held],
        y[~held],
        sample_weight=training.weights[~held],
        eval_set=[(values.T[held], y[held])],
        sample_weight_eval_set=[training.weights[held]],
        verbose=False,
    )
    booster, _ = trees.grow(training, XGBoost(learning_rate=0.1, early_stopping_rounds=10), y)
    assert booster.num_boosted_rounds() == reference.best_iteration + 1 < 500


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
