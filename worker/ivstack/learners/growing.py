"""Growing trees with XGBoost on cell means.

Under squared error or the logistic loss, a fit on cell means weighted by the cells' weights is the
fit on all rows. With fixed effects, boosting follows the gradient M(prediction − target).
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from ivstack.data.cells import Controls
from ivstack.learners import logistic
from ivstack.learners.base import Training
from ivstack.learners.constraints import Pairs, allowed_groups
from ivstack.numerics.arrays import Mask, Matrix, Vector, sums
from ivstack_schemas.learners import BaseLearner, RandomForest, Trees, XGBoost

if TYPE_CHECKING:
    from xgboost import Booster, QuantileDMatrix

_SHARED_PARAMETERS = set(Trees.model_fields) - set(BaseLearner.model_fields) - {"subsample"}
PILOT = XGBoost(rounds=200, learning_rate=0.2, max_depth=4, early_stopping_rounds=20)
GRADIENT_TOLERANCE = 1e-6


def constraint_parameters(names: Sequence[str], forbidden: Pairs) -> dict[str, str]:
    """XGBoost keeps each path within one group; `diagnostics.proof` checks that it still does."""
    groups = sorted(allowed_groups(names, forbidden))
    return {"interaction_constraints": json.dumps(groups)} if len(groups) > 1 else {}


def features(values: Matrix) -> Any:
    return np.ascontiguousarray(values.T, np.float32)


def _matrix(controls: Controls, weights: Vector, learner: Trees) -> "QuantileDMatrix":
    from xgboost import QuantileDMatrix

    types = ["c" if column.levels > 2 else "q" for column in controls.columns]
    return QuantileDMatrix(
        features(controls.values),
        weight=weights,
        feature_types=types if "c" in types else None,  # With none, each round is quicker.
        enable_categorical=True,
        max_bin=learner.max_bin,
        nthread=1,
    )


def grow(
    training: Training,
    learner: XGBoost | RandomForest,
    target: Vector,
    margin: Vector | None = None,
) -> tuple["Booster", Vector]:
    """The trees, and their fit of the training cells. Given a `margin`, the cells' log odds, they
    add to it under the logistic loss."""
    parameters = learner.model_dump(include=_SHARED_PARAMETERS)
    if isinstance(learner, RandomForest):
        if training.fixed_effects:  # A forest cannot iterate, so a boosted fit finds them.
            pilot = grow(training, PILOT, target)[1][training.cell]
            target = pilot + training.points.absorb(target - pilot)
            training = replace(training, fixed_effects=())
        rounds = learner.trees
        parameters |= {"eta": 1 / rounds, "lambda": 1e-5}
    else:
        rounds = learner.rounds
        parameters |= {
            "eta": learner.learning_rate,
            "lambda": learner.reg_lambda,
            "alpha": learner.reg_alpha,
            "gamma": learner.gamma,
        }
        if learner.early_stopping_rounds:
            booster, fitted = _stop_early(training, learner, target, margin, parameters)
            if not learner.refit:
                return booster, fitted
            rounds = booster.num_boosted_rounds()
    grower = _Grower(training, learner, target, margin, parameters, np.ones(len(target), bool))
    for number in range(rounds):
        grower.add_tree(number)
    return grower.booster, grower.fitted()


def _stop_early(
    training: Training,
    learner: XGBoost,
    target: Vector,
    margin: Vector | None,
    parameters: dict[str, Any],
) -> tuple["Booster", Vector]:
    """The trees up to the least error on a fifth of the rows, grown on the others."""
    held_out = training.inner_folds(5) == 0
    grower = _Grower(training, learner, target, margin, parameters, ~held_out)
    best, least, kept = 0, np.inf, np.empty(0)
    for number in range(learner.rounds):
        grower.add_tree(number)
        if (error := grower.held_out_loss()) < least:
            best, least, kept = number, error, grower.fitted()
        elif number - best >= (learner.early_stopping_rounds or 0):
            break
    return grower.booster[: best + 1], kept


class _Grower:
    """A booster that learns from `rows`. Cells that hold none of them have no weight."""

    def __init__(
        self,
        training: Training,
        learner: XGBoost | RandomForest,
        target: Vector,
        margin: Vector | None,
        parameters: dict[str, Any],
        rows: Mask,
    ) -> None:
        import xgboost as xgb

        self._training, self._learner, self._rows = training, learner, rows
        self._points, self._margin = training.points, margin
        self._weighted = training.weights * self._points.absorb(target)
        self._fitted: Vector | None = None
        self._latest: Vector | None = None
        self._random = np.random.default_rng(training.seed)
        self._sums, self._held_out = self._by_point(rows)
        weights, totals = map(self._by_cell, self._sums)
        self._mean = totals.sum() / weights.sum() if margin is None else 0.0
        # Its bins follow the weights, so the targets that have the same rows can share it.
        key = "matrix", learner.max_bin, bool(rows.all())
        self._matrix = training.once(key, lambda: _matrix(training.controls, weights, learner))
        self._matrix.set_label(totals / np.where(weights > 0, weights, 1))
        self.booster = xgb.Booster(
            parameters
            | constraint_parameters(training.controls.names, training.forbidden)
            | {"base_score": self._mean, "nthread": 1, "seed": self._random.integers(2**31)},
            [self._matrix],
        )

    def _by_point(self, rows: Mask) -> Matrix:
        """The weight and the target's sum at each point, first in `rows` and then in the others."""
        size = len(self._points.cell)
        where = self._points.point + size * ~rows
        both = [sums(where, each, 2 * size) for each in (self._training.weights, self._weighted)]
        return np.reshape(both, (2, 2, size)).swapaxes(0, 1)

    def fitted(self) -> Vector:
        if self._fitted is None:
            self._fitted = self.booster.predict(self._matrix, validate_features=False).astype(float)
        return self._fitted

    def at_points(self) -> Vector:
        """The fit so far, with the fixed effects taken out."""
        if self._latest is None:
            self._latest = self._points.absorb_cells(self.fitted(), GRADIENT_TOLERANCE)
        return self._latest

    def held_out_loss(self) -> float:
        (weights, totals), fitted = self._held_out, self.at_points()
        if self._margin is None:
            return float(fitted @ (weights * fitted - 2 * totals))
        return logistic.loss(weights, totals, self._margin + fitted)

    def add_tree(self, number: int) -> None:
        forest, sampled = isinstance(self._learner, RandomForest), self._learner.subsample < 1
        if not (forest or sampled or self._training.fixed_effects) and self._margin is None:
            self.booster.update(self._matrix, number)
        else:
            weights, totals = self._sums
            if sampled:  # XGBoost would sample whole cells.
                drawn = self._random.random(len(self._rows), np.float32) < self._learner.subsample
                weights, totals = self._by_point(self._rows & drawn)[0]
            # As in XGBoost's forest mode, each tree of a forest fits the target itself.
            fitted, curvature = self._mean if forest else self.at_points(), weights
            if self._margin is not None:
                fitted = expit(self._margin + fitted)
                curvature = weights * fitted * (1 - fitted)
            gradient, hessian = map(self._by_cell, (weights * fitted - totals, curvature))
            self.booster.boost(self._matrix, number, grad=gradient, hess=hessian)
        self._fitted = self._latest = None

    def _by_cell(self, values: Vector) -> Vector:
        return sums(self._points.cell, values)
