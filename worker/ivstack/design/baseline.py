"""The model with linear controls: the basis of 2SLS, and of what counts as redundant."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ivstack.arrays import REDUNDANT, Vector, mean_and_spread
from ivstack.data.cells import Controls
from ivstack.data.leniency import level_means
from ivstack.data.sample import Sample
from ivstack.inference.covariance import Covariance
from ivstack.inference.rank import independent, rounding, triangle_of
from ivstack.learners.points import Points
from ivstack.learners.polynomial.least_squares import LeastSquares
from ivstack.learners.polynomial.terms import Dictionary
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec

MOST_DUMMIES, MOST_VALUES = 250, 50_000_000
"""Beyond these, a model that can do without an instrument's dummies gives no 2SLS."""


@dataclass(frozen=True)
class Target:
    values: Vector
    within: Vector
    """With the fixed effects taken out."""
    residuals: Vector
    """With the linear controls taken out too."""


class Baseline:
    """Expands categorical instruments, drops redundant ones, and refuses an undefined model."""

    def __init__(
        self, sample: Sample, spec: Spec, controls: Controls, points: Points, covariance: Covariance
    ) -> None:
        self._sample, self._points = sample, points
        dictionary = Dictionary.of(controls.columns)
        self._linear = LeastSquares(dictionary, controls, points)
        self._owners = ["", *(controls.names[term[0][0]] for term in dictionary.terms)]
        self.slopes = len(self._linear.kept) - 1
        """The controls' terms that are not redundant."""

        own = {name: sample.values[name] for name in [spec.outcome, *spec.treatments]}
        self.notes: list[str] = []
        summaries, dummies = self._instruments(spec)
        self.targets = self.partial_out(own | summaries | dummies)
        """The outcome, the treatments and the instruments."""
        tried = list(dummies or summaries)
        self.determined = self._determined(spec, tried)
        """Columns whose collapse is linear, with the controls that cause it."""
        for names in ([spec.outcome], [n for n in spec.treatments if n not in self.determined]):
            for name in self._redundant(names):
                raise ProblemError(
                    "collinear",
                    f"Column {self._cause(name, 'treatments')}, so even a linear model is "
                    "undefined. Remove one of these columns.",
                )
        self.instruments = tuple(tried)
        """With a category as its dummies, and without the redundant ones."""
        self.has_two_stage = bool(dummies) and not self.determined
        if not self.determined:
            if tried:
                self._drop_redundant_instruments(spec.treatments)
            self._refuse_one_unit(covariance, self.instruments or tuple(spec.treatments))
        self.notes += self._redundant_controls(spec, controls)

    def _instruments(self, spec: Spec) -> tuple[dict[str, Vector], dict[str, Vector]]:
        """One column for each, if the model learns from them; and those of 2SLS, if it can be had.
        The one column of a category is the treatment's mean in each level."""
        sample, summaries = self._sample, {}
        codes = sample.dummies(spec.instruments)
        if spec.traits.learns_instrument:
            treatment = sample.values[spec.treatments[0]]
            for name in spec.instruments:
                category = name in sample.levels
                summaries[name] = (
                    level_means(sample, name, treatment) if category else sample.values[name]
                )
            if len(codes) > max(min(MOST_DUMMIES, MOST_VALUES / sample.size), len(summaries)):
                self.notes.append(
                    f"There is no 2SLS row: the instruments' {len(codes):,} dummies are too many."
                )
                return summaries, {}
        return summaries, {
            name: sample.values[column] if code is None else 1.0 * (sample.values[column] == code)
            for name, (column, code) in codes.items()
        }

    def _determined(self, spec: Spec, instruments: list[str]) -> dict[str, set[str]]:
        """A partially linear IV model is refused instead, since it has then no row to show."""
        if spec.traits.instrumented and not spec.traits.has_arms:
            return {}
        targets = {name: self.targets[name] for name in [*instruments, *spec.treatments]}
        return {
            name: self._culprits(target)
            for name, target in targets.items()
            if self._vanishes(name, target.residuals) and not self._vanishes(name, target.within)
        }

    def _drop_redundant_instruments(self, treatments: list[str]) -> None:
        lost = self._redundant(list(self.instruments))
        self.instruments = tuple(name for name in self.instruments if name not in lost)
        if lost and len(self.instruments) < len(treatments):
            raise ProblemError(
                "collinear",
                f"Instrument {self._cause(lost[0], 'instruments')}. That leaves fewer instruments "
                "than treatments, so even 2SLS is undefined. Remove one of these, or add an "
                "instrument.",
            )
        self._refuse_copies(treatments)
        if lost:
            names = quoted(lost[:50]) + " and more" * (len(lost) > 50)
            self.notes.append(f"Dropped linearly redundant instruments: {names}.")

    def partial_out(self, columns: Mapping[str, Vector]) -> dict[str, Target]:
        within = [self._points.absorb(values) for values in columns.values()]
        left = list(self._linear.residuals(within)) if columns else []
        return dict(zip(columns, map(Target, columns.values(), within, left), strict=True))

    def _vanishes(self, name: str, left: Vector) -> bool:
        weights, values = self._sample.weights, self.targets[name].values
        least = REDUNDANT * mean_and_spread(values, weights)[1] ** 2 + sum(rounding(values)) ** 2
        return mean_and_spread(left, weights)[1] ** 2 <= least

    def _redundant(self, names: list[str]) -> list[str]:
        """Those that the effects, the controls and the columns before them determine."""
        live = [name for name in names if not self._vanishes(name, self.targets[name].residuals)]
        kept = []
        if live:
            scale, roots = np.sqrt(self._sample.size), np.sqrt(self._sample.weights)
            factor = triangle_of(np.array([self.targets[name].residuals * roots for name in live]))
            double, single = scale * np.transpose([rounding(self.targets[n].values) for n in live])
            errors = double + 1e-10 * np.linalg.norm(factor, axis=0)
            kept = [live[at] for at in independent(factor, errors, single)[0]]
        return [name for name in names if name not in kept]

    def _cause(self, name: str, peers: str) -> str:
        target, effects = self.targets[name], quoted(each.name for each in self._sample.effects)
        if effects and self._vanishes(name, target.within):
            return f"'{name}' is determined by the fixed effects {effects}"
        also = f" and the fixed effects {effects}" if effects else ""
        if not self._vanishes(name, target.residuals):
            return f"'{name}' is an exact linear function of other {peers}, the controls{also}"
        names = quoted(sorted(self._culprits(target)))
        return f"'{name}' is an exact linear function of the controls {names}{also}"

    def _culprits(self, target: Target) -> set[str]:
        parts = np.abs(self._linear.coefficients([target.within])[0]) * self._linear.norms
        used = np.flatnonzero(parts > 1e-5 * parts[1:].max(initial=0))
        return {self._owners[at] for at in used} - {""}

    def _refuse_copies(self, treatments: list[str]) -> None:
        roots, count = np.sqrt(self._sample.weights), len(self.instruments)
        names = [*self.instruments, *treatments]
        factor = triangle_of(np.array([self.targets[name].residuals * roots for name in names]))
        for at, name in enumerate(treatments, count):
            if np.sum(factor[count:, at] ** 2) <= REDUNDANT * np.sum(factor[:, at] ** 2):
                raise ProblemError(
                    "collinear",
                    f"Treatment '{name}' is a copy, or an exact linear function given the "
                    f"controls, of the instruments {quoted(self.instruments[:20])}, so the "
                    "estimate would be least squares. Use an instrument that differs from it, or "
                    "a model with none, such as 'plr' or 'ate'.",
                )

    def _refuse_one_unit(self, covariance: Covariance, names: tuple[str, ...]) -> None:
        """Robust errors compare observations with each other. When one holds all of an
        instrument's variation, its residual is zero, and the errors come out arbitrarily small."""
        roots = np.sqrt(self._sample.weights)
        left = (self.targets[name].residuals * roots for name in names)
        if all(covariance.support(each) < 1.5 for each in left):
            raise ProblemError(
                "too_few_clusters" if covariance.clusters else "too_few_rows",
                f"Nearly all the variation in {quoted(names)} comes from one "
                f"{'cluster' if covariance.clusters else 'row'}, so no standard error can be "
                "estimated. Check for an outlier, or use another design.",
            )

    def _redundant_controls(self, spec: Spec, controls: Controls) -> Iterator[str]:
        kept = Counter(self._owners[at] for at in self._linear.kept)
        for effect in self._sample.effects:
            for name in effect.controls:
                kept[name] += max(effect.levels - 1, 1)
        needed = {column.name: column.linear_terms for column in controls.columns}
        if surplus := [name for name in spec.controls if kept[name] < needed.get(name, 1)]:
            others = "other controls" + (" or the fixed effects" if self._sample.effects else "")
            yield (
                f"The linear stages dropped controls, or levels of them, that {others} "
                f"determine: {quoted(surplus)}."
            )
