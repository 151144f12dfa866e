"""Out-of-fold residuals of the stack and of each learner, in one repetition."""

from dataclasses import dataclass

import numpy as np

from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Plan
from ivstack.crossfit.stacking import stacking_weights
from ivstack.design.scenarios import Scenario
from ivstack.models.base import Nuisance
from ivstack.numerics.arrays import Index, Vector, examples, renumber, sums
from ivstack_schemas.result import STACKING


@dataclass(frozen=True)
class Stacked:
    """One nuisance, cross-fitted."""

    values: Vector
    slot: Index
    fits: dict[str, Vector]
    """In each slot, by estimator: the stack, then each learner."""
    weights: dict[str, float]
    double_differences: dict[tuple[str, tuple[str, str]], float]
    """By learner and forbidden pair."""

    def residuals(self, estimator: str) -> Vector:
        return self.values - self.fits[estimator].take(self.slot)


class CrossFit:
    """A "slot" is a point within a split's test rows, all of which have the same predictions."""

    def __init__(self, plan: Plan, repetition: int, outputs: Outputs) -> None:
        self._plan, self._repetition, self._outputs = plan, repetition, outputs
        self._slots: dict[tuple[str, ...], Index] = {}

    def stack(self, scenario: Scenario) -> dict[str, Stacked]:
        nuisances, done = (
            self._plan.design.model.nuisances(scenario.roles),
            dict[Nuisance, Stacked](),
        )
        for nuisance in nuisances.values():
            through = done[nuisance.through] if nuisance.through else None
            done[nuisance] = self._stack(scenario, nuisance, through)
        return {name: done[nuisance] for name, nuisance in nuisances.items()}

    def _stack(self, scenario: Scenario, nuisance: Nuisance, through: Stacked | None) -> Stacked:
        design = self._plan.design
        values, slot = design.targets[nuisance.target].within, self._slots_of(nuisance.features)
        row_weights = design.sample.weights * design.in_arm(nuisance.train_on)
        slot_weights = sums(slot, row_weights)
        learners, differences, columns = design.spec.learners_for(nuisance.role), {}, []
        for learner in learners:
            fits = self._plan.fits(scenario, self._repetition, nuisance, learner)
            fitted = [self._outputs.fitted(fit) for fit in fits]
            columns.append(np.concatenate([each.predictions for each in fitted]))
            largest = np.max([each.double_differences for each in fitted], axis=0)
            for pair, difference in zip(sorted(fits[0].forbidden), largest, strict=True):
                differences[str(learner.name), pair] = difference
        predictions = np.array(columns)
        if (
            design.sample.fixed_effects
        ):  # Groups that span folds hold the predictions of several fits.
            points, example = design.points(nuisance.features), examples(slot)
            predictions = np.array([points.absorb(each[slot])[example] for each in predictions])
        aim = values - through.residuals(STACKING) if through else values
        means = sums(slot, row_weights * aim) / np.where(slot_weights, slot_weights, 1)
        weights = stacking_weights(design.model.stacking, means, predictions, slot_weights)
        names = [str(learner.name) for learner in learners]
        by_name = zip([STACKING, *names], [weights @ predictions, *predictions], strict=True)
        return Stacked(
            values,
            slot,
            dict(by_name),
            dict(zip(names, weights, strict=True)),
            differences,
        )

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
