"""What the linear controls and the fixed effects determine, and so must be dropped or refused."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ivstack.design.linear import Linear
from ivstack.inference.variances import Variance
from ivstack.models.base import Model
from ivstack.numerics.arrays import REDUNDANT, Matrix, mean_and_spread
from ivstack.numerics.pooled import Column, Pooled, condensed, stacked
from ivstack.numerics.rank import independent, orthonormalizer, rounding, triangle_of
from ivstack.thresholds import ONE_UNIT
from ivstack_schemas.problem import ProblemError, quoted


class Screening:
    def __init__(self, model: Model, linear: Linear, variance: Variance) -> None:
        spec, self._sample, self._linear = model.spec, model.sample, linear
        own = {name: model.sample.values[name] for name in [spec.outcome, *spec.treatments]}
        summaries, dummies = model.instrument_columns()
        self.targets = linear.partial_out({**own, **summaries, **dummies})
        """The outcome, the treatments and the instruments."""
        self.instruments = tuple(dummies or summaries)
        """Their names, with a category as its dummies, and without the redundant ones."""
        self.notes: list[str] = []
        if summaries and not dummies:
            count = len(model.sample.dummies(spec.instruments))
            self.notes = [f"There is no 2SLS row: the instruments' {count:,} dummies are too many."]
        self.determined = {
            name: linear.culprits(y)
            for name, y in self.targets.items()
            if name != spec.outcome and not model.refuses_linear_collapse
            if self._vanishes(name, y.residuals) and not self._vanishes(name, y.within)
        }
        """Columns whose collapse is linear, with the controls that cause it."""
        for names in ([spec.outcome], [n for n in spec.treatments if n not in self.determined]):
            for name in self._redundant(names):
                raise ProblemError(
                    "collinear",
                    f"Column {self._cause(name, 'treatments')}, so even a linear model is "
                    "undefined. Remove one of these columns.",
                )
        self.has_two_stage = bool(dummies) and not self.determined
        if not self.determined:
            if self.instruments:
                self._drop_redundant_instruments(spec.treatments)
            self._refuse_one_unit(variance, list(self.instruments) or spec.treatments)
        self.notes += self._redundant_controls(spec.controls)

    def _weighted(self, names: list[str]) -> Matrix:
        """Columns with the Gram matrix of their weighted residuals."""
        values, weights = condensed(
            stacked([self.targets[n].residuals for n in names]), self._sample.weights
        )
        return values * np.sqrt(weights)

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
            names = quoted(lost[:50]) + (" and more" if lost[50:] else "")
            self.notes.append(f"Dropped linearly redundant instruments: {names}.")

    def _vanishes(self, name: str, left: Column) -> bool:
        values, weights = condensed(self.targets[name].values, self._sample.weights)
        least = REDUNDANT * mean_and_spread(values, weights)[1] ** 2 + sum(rounding(values)) ** 2
        return mean_and_spread(Pooled.of(left).values, weights)[1] ** 2 <= least

    def _redundant(self, names: list[str]) -> list[str]:
        """The columns that the fixed effects, the controls and earlier columns determine."""
        live = [name for name in names if not self._vanishes(name, self.targets[name].residuals)]
        kept = []
        if live:
            scale, factor = np.sqrt(self._sample.size), triangle_of(self._weighted(live))
            double, single = scale * np.transpose(
                [rounding(Pooled.of(self.targets[n].values).values) for n in live]
            )
            errors = double + 1e-10 * np.linalg.norm(factor, axis=0)
            kept = [live[at] for at in independent(factor, errors, single)[0]]
        return [name for name in names if name not in kept]

    def _cause(self, name: str, peers: str) -> str:
        target = self.targets[name]
        effects = quoted(each.name for each in self._sample.fixed_effects)
        if effects and self._vanishes(name, target.within):
            return f"'{name}' is determined by the fixed effects {effects}"
        also = f" and the fixed effects {effects}" if effects else ""
        if not self._vanishes(name, target.residuals):
            return f"'{name}' is an exact linear function of other {peers}, the controls{also}"
        names = quoted(sorted(self._linear.culprits(target)))
        return f"'{name}' is an exact linear function of the controls {names}{also}"

    def _refuse_copies(self, treatments: list[str]) -> None:
        roots, columns = np.sqrt(self._sample.weights), self._weighted(treatments)
        instruments = Pooled.of(stacked([self.targets[n].residuals for n in self.instruments]))
        basis = instruments.times(roots).mixed(
            orthonormalizer(self._weighted([*self.instruments]), np.zeros(len(instruments))).T
        )
        rest = columns - basis.mixed(basis.cross(columns))[:]
        for name, column, left in zip(treatments, columns, rest, strict=True):
            if left @ left <= REDUNDANT * (column @ column):
                raise ProblemError(
                    "collinear",
                    f"Treatment '{name}' is a copy, or an exact linear function given the "
                    f"controls, of the instruments {quoted(self.instruments[:20])}, so the "
                    "estimate would be least squares. Use an instrument that differs from it, or "
                    "a model with none, such as 'plr' or 'ate'.",
                )

    def _refuse_one_unit(self, variance: Variance, names: list[str]) -> None:
        """Robust errors compare observations with each other. When one holds all of an
        instrument's variation, its residual is zero, and the errors come out arbitrarily small."""
        left = (self.targets[name].residuals[:] * np.sqrt(self._sample.weights) for name in names)
        if all(variance.support(each) < ONE_UNIT for each in left):
            raise ProblemError(
                "too_few_clusters" if self._sample.clusters else "too_few_rows",
                f"Nearly all the variation in {quoted(names)} comes from one {variance.unit}, so "
                "no standard error can be estimated. Check for an outlier, or use another design.",
            )

    def _redundant_controls(self, controls: list[str]) -> Iterator[str]:
        kept = Counter(self._linear.slopes)
        for effect in self._sample.fixed_effects:
            for name in effect.controls:
                kept[name] += max(effect.levels - 1, 1)
            kept.update(effect.slopes.keys())
        needed = {column.name: column.linear_terms for column in self._linear.controls.columns}
        if surplus := [name for name in controls if kept[name] < needed.get(name, 1)]:
            others = "other controls" + (
                " or the fixed effects" if self._sample.fixed_effects else ""
            )
            yield (
                f"The linear stages dropped controls, or levels of them, that {others} "
                f"determine: {quoted(surplus)}."
            )
