"""Out-of-fold residuals of the stack and of each learner, on one split into folds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivstack.arrays import Index, Matrix, Vector, sums
from ivstack.controls import Controls
from ivstack.linear import Projection
from ivstack.plan import Outputs, Plan, Variant
from ivstack.stacking import stacking_weights
from ivstack.terms import Dictionary, Term
from ivstack_schemas.result import STACKING
from ivstack_schemas.spec import Role


@dataclass(frozen=True)
class Target:
    residuals: dict[str, Vector]
    """By estimator: the stack, then each learner."""
    weights: dict[str, float]
    double_differences: dict[tuple[str, tuple[str, str]], float]
    """By learner and forbidden pair."""


class CrossFit:
    """A "slot" is a cell within a fold: every row of a slot has the same predictions."""

    def __init__(self, plan: Plan, repetition: int, outputs: Outputs) -> None:
        self._plan, self._repetition, self._outputs = plan, repetition, outputs
        self.folds = plan.folds(repetition)
        self._slot = np.empty(plan.sample.size, np.intp)
        cells: list[Index] = []
        for rows in (np.flatnonzero(self.folds == fold) for fold in range(plan.spec.folds)):
            used, position = plan.cells_of(rows)
            self._slot[rows] = position + sum(map(len, cells))
            cells.append(used)
        self._slot_weights = sums(self._slot, plan.sample.weights)
        unseen = _unseen_dummies(plan.controls, cells)
        self.absorbed = sorted({plan.controls.names[term[0][0]] for term in unseen})
        """The controls with a level that lies wholly in one fold, as a cluster's own dummy does.
        No learner can have seen its effect, so it is taken out as a fixed effect."""
        self._absorb: Callable[[Matrix], Matrix] = lambda values: values
        if unseen:
            projection = Projection(
                Dictionary(unseen),
                plan.controls.take(np.concatenate(cells)),
                np.arange(len(self._slot_weights)),
                self._slot_weights,
            )
            self._absorb = lambda values: projection.residuals(list(values))

    def target(self, variant: Variant, role: Role, name: str) -> Target:
        plan = self._plan
        values = plan.targets[name]
        columns = [sums(self._slot, plan.sample.weights * values) / self._slot_weights]
        learners, differences = plan.spec.learners_for(role), {}
        for learner in learners:
            fits = plan.fits(variant, self._repetition, name, learner)
            pairs = sorted(fits[0].forbidden)
            arrays = [np.frombuffer(self._outputs(fit), "<f8") for fit in fits]
            columns.append(np.concatenate([array[len(pairs) :] for array in arrays]))
            for at, pair in enumerate(pairs):
                differences[str(learner.name), pair] = max(array[at] for array in arrays)
        means, *predictions = self._absorb(np.array(columns))
        weights = stacking_weights(
            plan.spec.stacking, means, np.array(predictions), self._slot_weights
        )
        names = [str(learner.name) for learner in learners]
        fitted = zip([STACKING, *names], [weights @ predictions, *predictions], strict=True)
        fixed_effects = columns[0] - means
        return Target(
            {name: values - (fit + fixed_effects)[self._slot] for name, fit in fitted},
            dict(zip(names, weights, strict=True)),
            differences,
        )


def residual_frames(plan: Plan, outputs: Outputs) -> Iterator[pd.DataFrame]:
    """For each repetition, a line for every row of the data, empty where it was not used."""
    sample = plan.sample
    for repetition in range(plan.spec.repetitions):
        cross_fit = CrossFit(plan, repetition, outputs)
        columns = {"fold": pd.array(cross_fit.folds + 1, dtype="Int64")} | {
            f"residual:{estimator}:{name}": residual
            for role, name in plan.columns(plan.main)
            for estimator, residual in cross_fit.target(plan.main, role, name).residuals.items()
        }
        frame = pd.DataFrame(columns, index=sample.rows).reindex(range(sample.rows_in_data))
        frame.insert(0, "row", frame.index + 1)
        frame.insert(1, "repetition", repetition + 1)
        yield frame


def _unseen_dummies(controls: Controls, cells_by_fold: list[Index]) -> list[Term]:
    terms: list[Term] = []
    for at, column in enumerate(controls.columns):
        if column.levels:
            codes = controls.values[at].astype(np.intp)
            seen = [np.bincount(codes[c], minlength=column.levels) > 0 for c in cells_by_fold]
            terms += [((at, int(level)),) for level in np.flatnonzero(np.sum(seen, axis=0) == 1)]
    return terms
