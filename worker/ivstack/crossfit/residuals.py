"""Out-of-fold residuals of the stack and of each learner, in one repetition."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Fit, Plan
from ivstack.crossfit.stacking import stacking_weights
from ivstack.design.scenarios import Scenario
from ivstack.models.base import Nuisance
from ivstack.numerics.arrays import Index, Vector, examples, renumber, sums
from ivstack.numerics.points import Points
from ivstack.numerics.pooled import Column, Pooled, Pools
from ivstack_schemas.result import STACKING

KEPT_PREDICTIONS = 2**23
"""Beyond this many for a nuisance, they are read again when they are needed."""


@dataclass(frozen=True)
class Stacked:
    """One nuisance, cross-fitted."""

    values: Vector
    slot: Index
    pools: Pools | None
    """If there are any, `values` and `slot` are theirs, and not the rows'."""
    predictions: dict[str, Callable[[], Vector]]
    """Each learner's, in each slot."""
    weights: dict[str, float]
    double_differences: dict[tuple[str, tuple[str, str]], float]
    """By learner and forbidden pair."""

    @property
    def estimators(self) -> list[str]:
        return [STACKING, *self.predictions]

    def residuals(self, estimator: str) -> Column:
        weights = self.weights if estimator == STACKING else {estimator: 1}
        fit = sum(weight * self.predictions[name]() for name, weight in weights.items() if weight)
        left = self.values - (fit.take(self.slot) if isinstance(fit, np.ndarray) else 0)
        return Pooled(left, self.pools) if self.pools else left


class CrossFit:
    """A "slot" is a point within a split's test rows, all of which have the same predictions."""

    def __init__(self, plan: Plan, repetition: int, outputs: Outputs) -> None:
        self._plan, self._repetition, self._outputs = plan, repetition, outputs
        self._slots: dict[tuple[str, ...], Index] = {}
        self._points: dict[tuple[str, ...], Points] = {}
        self._pools = cache(lambda pools: pools.split_by(plan.splits[repetition].folds))

    def stack(self, scenario: Scenario) -> dict[str, Stacked]:
        nuisances = self._plan.design.model.nuisances(scenario.roles)
        done = dict[Nuisance, Stacked]()
        for nuisance in nuisances.values():
            through = done[nuisance.through] if nuisance.through else None
            done[nuisance] = self._stack(scenario, nuisance, through)
        return {name: done[nuisance] for name, nuisance in nuisances.items()}

    def _stack(self, scenario: Scenario, nuisance: Nuisance, through: Stacked | None) -> Stacked:
        design = self._plan.design
        target = Pooled.of(design.targets[nuisance.target].within)
        slot, row_weights = self._slots_of(nuisance.features), design.weights_in(nuisance.train_on)
        pools = target.pools and self._pools(target.pools)
        values = target[pools.example] if pools else target.values
        if pools:
            slot, row_weights = slot[pools.example], pools.weights
        predictions, slot_weights = {}, sums(slot, row_weights)
        differences: dict[tuple[str, tuple[str, str]], float] = {}
        for learner in design.spec.learners_for(nuisance.role):
            name = str(learner.name)
            fits = self._plan.fits(scenario, self._repetition, nuisance, learner)
            predictions[name] = partial(self._predictions, fits)
            if fits[0].forbidden:
                largest = np.max([self._outputs.fitted(f).double_differences for f in fits], axis=0)
                differences |= {
                    (name, p): x for p, x in zip(sorted(fits[0].forbidden), largest, strict=True)
                }
        columns = np.empty((len(predictions), len(slot_weights)))
        for column, read in zip(columns, predictions.values(), strict=True):
            column[:] = read()
        aim = values - through.residuals(STACKING)[:] if through else values
        means = sums(slot, row_weights * aim) / np.where(slot_weights, slot_weights, 1)
        weights = stacking_weights(design.model.stacking, means, columns, slot_weights)
        kept: dict[str, Callable[[], Vector]] = dict(predictions)
        if columns.size <= KEPT_PREDICTIONS:
            kept = {name: each.view for name, each in zip(predictions, columns, strict=True)}
        return Stacked(
            values, slot, pools, kept, dict(zip(kept, weights, strict=True)), differences
        )

    def _predictions(self, fits: list[Fit]) -> Vector:
        found = np.concatenate([self._outputs.fitted(fit).predictions for fit in fits])
        if not self._plan.design.sample.fixed_effects:
            return found
        # Groups that span folds hold the predictions of several fits.
        if (features := fits[0].nuisance.features) not in self._points:
            design, slot = self._plan.design, self._slots_of(features)
            weights = sums(slot, design.sample.weights)
            self._points[features] = design.points(features).over(examples(slot), weights)
        return self._points[features].absorb(found)

    def _slots_of(self, features: tuple[str, ...]) -> Index:
        if features not in self._slots:
            point = self._plan.design.points(features).point
            folds = self._plan.splits[self._repetition].folds
            slot, start = np.empty(len(point), np.intp), 0
            for rows in (np.flatnonzero(folds == number) for number in range(folds.max() + 1)):
                used, position = renumber(point[rows])
                slot[rows], start = start + position, start + len(used)
            self._slots[features] = slot
        return self._slots[features]
