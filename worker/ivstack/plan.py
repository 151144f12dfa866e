"""Step one: the fits that a job needs. A plan depends only on the sample and the spec."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ivstack.arrays import Index, Vector, mean_and_spread
from ivstack.baseline import find_baseline
from ivstack.constraints import Pairs, forbidden_pairs
from ivstack.controls import find_cells
from ivstack.cost import PROBE, seconds
from ivstack.folds import split
from ivstack.linear import Projection
from ivstack.names import unused
from ivstack.sample import Sample
from ivstack.terms import Dictionary
from ivstack_schemas.learners import Learner, Polynomial
from ivstack_schemas.spec import Role, Spec

FOLDS_STREAM, TRAINING_STREAM, PLACEBO_STREAM = 1, 2, 3
"""Keep apart the random numbers that one seed gives to different uses."""


@dataclass(frozen=True)
class Variant:
    """The job as posted, or one of its checks."""

    instrument: Literal["observed", "placebo"]
    constrained: bool


@dataclass(frozen=True)
class Fit:
    """One learner's predictions of one target on one fold. Variants share equal fits."""

    repetition: int
    fold: int
    target: str
    forbidden: Pairs
    parameters: str
    """The learner as JSON, without its name."""
    learner: Learner = field(compare=False)


Output = Fit | Variant
"""What a step yields. A variant stands for the probe of its instruments."""

Outputs = Callable[[Output], bytes]


class Plan:
    def __init__(self, sample: Sample, spec: Spec) -> None:
        """`spec` has been through `resolve`."""
        self.sample, self.spec = sample, spec
        self.controls, self.cell = find_cells(sample, spec.controls)
        dictionary = Dictionary.of(self.controls.columns)
        self.linear = Projection(dictionary, self.controls, self.cell, sample.weights)
        self.baseline = find_baseline(sample, spec, self.linear)
        placebos = self._placebos()
        self.targets = self.baseline.targets | placebos
        self.scales = {k: mean_and_spread(v, sample.weights) for k, v in self.targets.items()}
        self.instruments = {"observed": self.baseline.instruments, "placebo": list(placebos)}

        constrained = bool(spec.forbidden_interactions)
        self.main = Variant("observed", constrained)
        self.checks = [Variant("observed", False)] if spec.checks.unconstrained else []
        if placebos:
            self.checks.append(Variant("placebo", constrained))
            if constrained and spec.checks.unconstrained:
                self.checks.append(Variant("placebo", False))
        self.steps = self._steps()
        """Outputs that share work, the longest step first."""

    def columns(self, variant: Variant) -> list[tuple[Role, str]]:
        columns: list[tuple[Role, str]] = [("outcome", self.spec.outcome)]
        columns += [("treatment", name) for name in self.spec.treatments]
        columns += [("instrument", name) for name in self.instruments[variant.instrument]]
        return columns

    def constraints(self, variant: Variant) -> list[list[str]]:
        return self.spec.forbidden_interactions if variant.constrained else []

    def fits(self, variant: Variant, repetition: int, target: str, learner: Learner) -> list[Fit]:
        """One for each fold."""
        own = [name for name in self.controls.names if learner.sees(name)]
        forbidden = forbidden_pairs(self.constraints(variant), own)
        key = learner.model_copy(update={"controls": own}).model_dump_json(exclude={"name"})
        folds = range(self.spec.folds)
        return [Fit(repetition, fold, target, forbidden, key, learner) for fold in folds]

    def folds(self, repetition: int) -> Index:
        """The fold of each row."""
        return self._folds[repetition].astype(np.intp)

    def cells_of(self, rows: Index) -> tuple[Index, Index]:
        """The cells that hold `rows`, in order, and each row's position among them."""
        cell = self.cell[rows]
        used = np.bincount(cell) > 0
        return np.flatnonzero(used), (np.cumsum(used) - 1)[cell]

    @cached_property
    def _folds(self) -> list[np.typing.NDArray[np.uint8]]:
        sample, spec = self.sample, self.spec
        if sample.folds is not None:
            return [sample.folds.astype(np.uint8)]
        seeds = ([spec.seed, FOLDS_STREAM, number] for number in range(spec.repetitions))
        return [split(sample.size, sample.clusters, spec.folds, s).astype(np.uint8) for s in seeds]

    def _placebos(self) -> dict[str, Vector]:
        """One for each treatment, since each needs an instrument."""
        placebos: dict[str, Vector] = {}
        if placebo := self.spec.checks.placebo:
            random = np.random.default_rng([self.spec.seed, PLACEBO_STREAM])
            total = sum(self.sample.values[name] for name in placebo.columns)
            for _ in self.spec.treatments:
                name = unused("placebo", [*self.baseline.targets, *self.spec.controls, *placebos])
                placebos[name] = total + random.random(self.sample.size)
        return placebos

    def _steps(self) -> list[list[Output]]:
        batches: dict[object, dict[Output, float]] = {}
        rows = self.controls.values.shape[1]
        for variant in [self.main, *self.checks]:
            batches[variant] = {variant: PROBE}
            for repetition in range(self.spec.repetitions):
                for role, target in self.columns(variant):
                    for learner in self.spec.learners_for(role):
                        for fit in self.fits(variant, repetition, target, learner):
                            cost = seconds(learner, rows, self.controls.columns, fit.forbidden)
                            batches.setdefault(_batch(fit), {})[fit] = cost
        ordered = sorted(batches.values(), key=lambda batch: -sum(batch.values()))
        return [list(batch) for batch in ordered]


def _batch(fit: Fit) -> object:
    """Polynomial fits on one fold share their Gram matrices; each tree fit stands alone."""
    learner = fit.learner
    if not isinstance(learner, Polynomial):
        return fit
    controls = None if learner.controls is None else frozenset(learner.controls)
    return fit.repetition, fit.fold, fit.forbidden, learner.module, learner.degree, controls
