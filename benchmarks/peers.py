"""What ivstack is timed against: DoubleML, and the bare XGBoost fits.

Both take a job's resolved spec with a `fold_column`, one treatment, one instrument, numeric
controls and the published kinds of learner, and use two cores.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost as xgb
from doubleml import DoubleMLData, DoubleMLPLIV
from joblib import parallel_config
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV
from threadpoolctl import ThreadpoolController, threadpool_limits

from ivstack.learners.constraints import allowed_groups, forbidden_pairs, may_meet
from ivstack.learners.growing import constraint_parameters
from ivstack.numerics.arrays import Matrix, Vector

Spec = dict[str, Any]
_OPENMP = ThreadpoolController().select(user_api="openmp")


class GramRidge(RegressorMixin, BaseEstimator):
    """Ten-fold ridge over 100 penalties from Gram matrices, far quicker than `RidgeCV`."""

    def fit(self, x: Matrix, y: Vector) -> Self:
        centre, penalties = x.mean(axis=0), len(y) * np.geomspace(1e4, 1e-8, 100)
        folds = [(x[at::10] - centre, y[at::10] - y.mean()) for at in range(10)]
        parts = [(part.T @ part, part.T @ target) for part, target in folds]
        gram, cross = (sum(each) for each in zip(*parts, strict=True))

        def path(gram: Matrix, cross: Vector) -> Matrix:
            values, vectors = np.linalg.eigh(gram)
            return vectors @ ((cross @ vectors)[:, None] / (values[:, None] + penalties))

        errors = np.zeros(len(penalties))
        for held_gram, held_cross in parts:
            slopes = path(gram - held_gram, cross - held_cross)
            errors += np.sum(slopes * (held_gram @ slopes), axis=0) - 2 * held_cross @ slopes
        self.coef_ = path(gram, cross)[:, errors.argmin()]
        self.intercept_ = y.mean() - centre @ self.coef_
        return self

    def predict(self, x: Matrix) -> Vector:
        return x @ self.coef_ + self.intercept_


class Boosting(HistGradientBoostingRegressor):
    """On one thread, which is quickest while two folds are fitted at once."""

    def fit(self, x: Matrix, y: Vector) -> Self:
        with _OPENMP.limit(limits=1):  # That limit holds only in the thread that sets it.
            return super().fit(x, y)

    def predict(self, x: Matrix) -> Vector:
        with _OPENMP.limit(limits=1):
            return super().predict(x)


def tree_constraints(spec: Spec) -> dict[str, str]:
    pairs = forbidden_pairs(spec["forbidden_interactions"], spec["controls"])
    return constraint_parameters(spec["controls"], pairs)


def _polynomials(controls: pd.DataFrame, spec: Spec, degree: int) -> Matrix:
    """The dictionary that ivstack uses, standardised."""
    dummies = {name for name in controls if controls[name].nunique() == 2}
    columns = {
        name: (values if name in dummies else (values - values.mean()) / values.std()).to_numpy()
        for name, values in controls.astype(float).items()
    }
    pairs = forbidden_pairs(spec["forbidden_interactions"], controls)
    terms = (
        np.prod([columns[name] for name in names], axis=0)
        for size in range(1, degree + 1)
        for names in combinations_with_replacement(controls, size)
        if may_meet(names, pairs) and all(names.count(name) < 2 for name in dummies)
    )
    return np.column_stack([term / spread for term in terms if (spread := term.std())])


def _targets(spec: Spec) -> dict[str, str]:
    return {"ml_l": spec["outcome"], "ml_r": spec["treatments"][0], "ml_m": spec["instruments"][0]}


def _fit(frame: pd.DataFrame, spec: Spec, x: Matrix, learner: Any, **options: Any) -> DoubleMLPLIV:
    fold = frame[spec["fold_column"]].to_numpy()
    splits = [(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in np.unique(fold)]
    data = DoubleMLData.from_arrays(x, *(frame[c].to_numpy(float) for c in _targets(spec).values()))
    model = DoubleMLPLIV(data, learner, learner, learner, draw_sample_splitting=False)
    # Threads, because processes would each be sent a copy of the dictionary.
    with (
        threadpool_limits(1),
        parallel_config("threading"),
        warnings.catch_warnings(action="ignore"),
    ):
        return model.set_sample_splitting(splits).fit(n_jobs_cv=2, **options)


def _stack(frame: pd.DataFrame, spec: Spec, models: list[DoubleMLPLIV]) -> dict[str, Matrix]:
    stacked = {}
    for role, column in _targets(spec).items():
        each = np.column_stack([model.predictions[role].ravel() for model in models])
        stacked[role] = (each @ nnls(each, frame[column].to_numpy(float))[0])[:, None]
    return stacked


def quick_double_ml(frame: pd.DataFrame, spec: Spec) -> list[float]:
    """The stack's out-of-fold errors, with `LassoCV` and scikit-learn's boosting as they come."""
    pairs = forbidden_pairs(spec.get("forbidden_interactions", []), spec["controls"])
    groups = list(allowed_groups(spec["controls"], pairs)) if pairs else None
    learners = [LassoCV(), Boosting(interaction_cst=groups)]
    x = frame[spec["controls"]].to_numpy(float)
    stacked = _stack(frame, spec, [_fit(frame, spec, x, learner) for learner in learners])
    return [np.mean((frame[c] - stacked[role].ravel()) ** 2) for role, c in _targets(spec).items()]


def double_ml(frame: pd.DataFrame, spec: Spec) -> float:
    """The stack's estimate. Each learner is one DoubleML model, and NNLS stacks them."""

    @cache
    def terms(degree: int | None) -> Matrix:
        controls = frame[spec["controls"]]
        return _polynomials(controls, spec, degree) if degree else controls.to_numpy(float)

    models = []
    for each in spec["learners"]:
        if each["kind"] == "xgboost":
            tuning = {"n_estimators": each["rounds"], "learning_rate": each["learning_rate"]}
            learner = xgb.XGBRegressor(n_jobs=1, **tuning, **tree_constraints(spec))
        else:
            lasso = LassoCV(cv=10, eps=1e-4, precompute=True, max_iter=100)
            learner = {"lasso": lasso, "ridge": GramRidge()}[each["kind"]]
        models.append(_fit(frame, spec, terms(each.get("degree")), learner))
    stacked = {"d": _stack(frame, spec, models)}
    return _fit(frame, spec, terms(None), GramRidge(), external_predictions=stacked).coef[0]


def bare_xgboost(frame: pd.DataFrame, spec: Spec) -> None:
    """The floor: train on distinct rows and predict distinct rows, and nothing else."""
    controls = spec["controls"]
    targets = [spec["outcome"], *spec["treatments"], *spec["instruments"]]

    def one_fold(held_out: pd.Series) -> None:
        cells = frame[~held_out].groupby(controls)
        means = cells[targets].mean()
        matrix = xgb.QuantileDMatrix(
            means.index.to_frame().to_numpy("float32"), weight=cells.size(), nthread=1
        )
        wanted = frame.loc[held_out, controls].drop_duplicates().to_numpy("float32")
        for learner in (each for each in spec["learners"] if each["kind"] == "xgboost"):
            parameters = {"eta": learner["learning_rate"], "nthread": 1, **tree_constraints(spec)}
            for target in targets:
                matrix.set_label(means[target])
                xgb.train(parameters, matrix, learner["rounds"]).inplace_predict(wanted)

    fold = frame[spec["fold_column"]]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(one_fold, [fold == value for value in fold.unique()]))


def one_fit(frame: pd.DataFrame, spec: Spec) -> None:
    """The yardstick: one single-threaded 500-round fit on half the rows, as they are."""
    half = frame.iloc[::2]
    x = half[spec["controls"]].to_numpy("float32")
    matrix = xgb.QuantileDMatrix(x, half[spec["outcome"]], nthread=1)
    xgb.train({"eta": 0.03, "nthread": 1, **tree_constraints(spec)}, matrix, 500)
