"""Boosted trees and random forests, grown by XGBoost on cell means.

Under squared error, a fit on cell means weighted by the cells' weights is the fit on all rows.
The loss is squared error for 0/1 targets too: under a logistic loss the constraints would hold
on the logit scale only. With fixed effects, boosting follows the gradient M(prediction − target).
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ivstack.arrays import Mask, Matrix, Vector, mean_and_spread, sums
from ivstack.data.cells import Control
from ivstack.learners.base import Predictor, Training
from ivstack.learners.constraints import Pairs, allowed_groups
from ivstack_schemas.learners import BaseLearner, RandomForest, Trees, XGBoost
from ivstack_schemas.limits import Limits

if TYPE_CHECKING:
    from xgboost import Booster

_SHARED_PARAMETERS = set(Trees.model_fields) - set(BaseLearner.model_fields) - {"subsample"}
_PILOT = XGBoost(rounds=200, learning_rate=0.2, max_depth=4, early_stopping_rounds=20)
GRADIENT_TOLERANCE = 1e-6


def with_defaults(
    learner: Trees, columns: Sequence[Control], forbidden: Pairs, limits: Limits
) -> Trees:
    return learner


def seconds(
    learner: XGBoost | RandomForest, rows: float, columns: Sequence[Control], forbidden: Pairs
) -> float:
    trees = learner.rounds if isinstance(learner, XGBoost) else learner.trees
    nodes = min(2**learner.max_depth, rows)
    return trees * (len(columns) + 4) * (4e-10 * rows * learner.max_depth + 5e-7 * nodes)


def batch(learner: Trees) -> None:
    return None


def fit(
    training: Training, requests: Sequence[tuple[XGBoost | RandomForest, Vector]]
) -> Iterator[Predictor]:
    for learner, target in requests:
        yield _predictor(training, learner, target)


def constraint_parameters(names: Sequence[str], forbidden: Pairs) -> dict[str, str]:
    """XGBoost keeps each path within one group; `diagnostics.proof` checks that it still does."""
    groups = sorted(allowed_groups(names, forbidden))
    return {"interaction_constraints": json.dumps(groups)} if len(groups) > 1 else {}


def _predictor(training: Training, learner: XGBoost | RandomForest, target: Vector) -> Predictor:
    if not training.controls.columns:
        mean = np.average(target, weights=training.weights)
        return Predictor(lambda values: np.full(values.shape[1], mean))
    booster, fitted = grow(training, learner, target)
    return Predictor(
        lambda values: booster.inplace_predict(_features(values)).astype(float),
        fitted,
        rounding=(booster.num_boosted_rounds() + 1) * float(np.finfo(np.float32).eps),
    )


def _features(values: Matrix) -> Any:
    return np.ascontiguousarray(values.T, np.float32)


def grow(
    training: Training, learner: XGBoost | RandomForest, target: Vector
) -> tuple["Booster", Vector]:
    """The trees, and their fit of the training cells."""
    parameters = learner.model_dump(include=_SHARED_PARAMETERS)
    if isinstance(learner, RandomForest):
        if training.effects:  # A forest takes no steps, so boosting finds the effects for it.
            pilot = grow(training, _PILOT, target)[1][training.cell]
            target = pilot + training.points.absorb(target - pilot)
            training = replace(training, effects=())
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
            rounds = _best_rounds(training, learner, target, parameters)
    grower = _Grower(training, learner, target, parameters, np.ones(len(target), bool))
    for number in range(rounds):
        grower.add_tree(number)
    return grower.booster, grower.fitted()


def _best_rounds(
    training: Training, learner: XGBoost, target: Vector, parameters: dict[str, Any]
) -> int:
    held_out = training.inner_folds % 5 == 0
    grower = _Grower(training, learner, target, parameters, ~held_out)
    weights, totals = grower.by_point(held_out)
    best, least = 0, np.inf
    for number in range(learner.rounds):
        grower.add_tree(number)
        fitted = grower.at_points()
        if (error := float(fitted @ (weights * fitted - 2 * totals))) < least:
            best, least = number, error
        elif number - best >= (learner.early_stopping_rounds or 0):
            break
    return best + 1


class _Grower:
    """A booster that learns from `rows`. Cells that hold none of them have no weight."""

    def __init__(
        self,
        training: Training,
        learner: XGBoost | RandomForest,
        target: Vector,
        parameters: dict[str, Any],
        rows: Mask,
    ) -> None:
        import xgboost as xgb

        self._training, self._learner, self._rows = training, learner, rows
        self._points = training.points
        self._weighted = training.weights * self._points.absorb(target)
        self._latest: Vector | None = None
        self._before, self._stretch = np.zeros((2, len(self._points.cell))), 1.0
        self._random = np.random.default_rng(training.seed)
        self._sums = self.by_point(rows)
        weights, totals = map(self._by_cell, self._sums)
        self._mean = totals.sum() / weights.sum()
        controls = training.controls
        types = ["c" if column.levels > 2 else "q" for column in controls.columns]
        self._matrix = xgb.QuantileDMatrix(
            _features(controls.values),
            label=totals / np.where(weights > 0, weights, 1),
            weight=weights,
            feature_types=types if "c" in types else None,
            enable_categorical=True,
            max_bin=learner.max_bin,
            nthread=1,
        )
        self.booster = xgb.Booster(
            parameters
            | constraint_parameters(controls.names, training.forbidden)
            | {"base_score": self._mean, "nthread": 1, "seed": self._random.integers(2**31)},
            [self._matrix],
        )

    def by_point(self, rows: Mask) -> tuple[Vector, Vector]:
        """The weight of `rows` at each point, and their weighted sum of the target."""
        point = self._points.point
        return sums(point, self._training.weights * rows), sums(point, self._weighted * rows)

    def fitted(self) -> Vector:
        return self.booster.predict(self._matrix, validate_features=False).astype(float)

    def at_points(self) -> Vector:
        """The fit so far, with the effects taken out."""
        if self._latest is None:
            fitted = self.fitted()
            self._latest = self._points.absorb_cells(fitted, GRADIENT_TOLERANCE)
            if self._training.effects and isinstance(self._learner, XGBoost):
                self._rescale(np.array([fitted[self._points.cell], self._latest]), self._learner)
        return self._latest

    def _rescale(self, now: Matrix, learner: XGBoost) -> None:
        """XGBoost sizes a step by the tree's whole variance, but only the share that lies within
        groups lowers the loss. So the next step is stretched by the last tree's share, as far as
        a learning rate of one."""
        weights, step = self._points.weights, now - self._before
        whole, within = (mean_and_spread(each, weights)[1] ** 2 for each in step)
        self._before = now
        self._stretch = whole / max(within, whole * learner.learning_rate) if whole else 1.0

    def add_tree(self, number: int) -> None:
        forest, sampled = isinstance(self._learner, RandomForest), self._learner.subsample < 1
        if not (forest or sampled or self._training.effects):
            self.booster.update(self._matrix, number)
        else:
            weights, totals = self._sums
            if sampled:  # XGBoost would sample whole cells.
                drawn = self._random.random(len(self._rows), np.float32) < self._learner.subsample
                weights, totals = self.by_point(self._rows & drawn)
            # As in XGBoost's forest mode, each tree of a forest fits the target itself.
            gradient = self._by_cell(
                weights * (self._mean if forest else self.at_points()) - totals
            )
            self.booster.boost(
                self._matrix, number, grad=gradient * self._stretch, hess=self._by_cell(weights)
            )
        self._latest = None

    def _by_cell(self, values: Vector) -> Vector:
        return sums(self._points.cell, values)
