"""What `late`, `ate` and `att` share: means within two arms, weighted by the propensity score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, cast

import numpy as np

from ivstack.balancing.basis import Basis
from ivstack.balancing.search import Confounded
from ivstack.inference.moments import Moments
from ivstack.models.arms import balancing, refusals
from ivstack.models.arms.contrast import Contrast
from ivstack.models.base import Arm, Columns, Model, Nuisance, Roles, Wording
from ivstack.numerics.arrays import Index, Rows, Vector
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import POOR_OVERLAP
from ivstack_schemas.result import Estimate
from ivstack_schemas.spec import Spec, Stacking

wording = partial(
    Wording,
    variation="its variation, once weighted by the propensities,",
    soundness=("the arms overlap",),
    weakness=("the arms overlap too little",),
)


class TwoArms(Model):
    """The arms are those of the instrument, or else of the treatment."""

    has_intercept = absorbs_slopes = refuses_linear_collapse = False
    treated_only: ClassVar[bool] = False

    @cached_property
    def _arm(self) -> str:
        return (self.spec.instruments or self.spec.treatments)[0]

    @cached_property
    def _constants(self) -> dict[tuple[str, int], float]:
        """The targets that have one value throughout an arm, which needs no fit."""
        values, found = self.sample.values, {}
        for name in (n for n in [self.spec.outcome, *self.spec.treatments] if n != self._arm):
            for value in (0, 1):
                if not np.ptp(own := values[name][values[self._arm] == value]):
                    found[name, value] = own[0]
        return found

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        y, (d,), x, arm = roles.outcome, roles.treatments, roles.controls, self._arm
        means = [Nuisance("outcome", y, x, Arm(arm, value)) for value in (0, 1)]
        if d != arm:
            means += [Nuisance("treatment", d, x, Arm(arm, v), "probability") for v in (0, 1)]
        named = {(each.target, at % 2): each for at, each in enumerate(means)}
        fitted = {self._name(*key): n for key, n in named.items() if key not in self._constants}
        return fitted | {arm: Nuisance(self.source, arm, x, kind="probability")}

    def moments(self, roles: Roles, values: Columns, residuals: Columns) -> Contrast:
        arm, least, (d,) = values[self._arm], max(self.spec.trim, 1e-12), roles.treatments
        m = np.clip(raw := arm - residuals[self._arm], least, 1 - least)
        population, tilt = (arm, m) if self.treated_only else (np.ones(len(arm)), 1.0)
        representer = tilt * (arm / m - (1 - arm) / (1 - m))

        def signal(target: str) -> tuple[Vector, Vector]:
            """g₁ − g₀ in the population plus the row's weighted error, and that error."""
            zero, one = self._errors(target, values, residuals)
            own = np.where(arm, one, zero)
            return population * (zero - one) + representer * own, own

        outcome, errors = signal(roles.outcome)
        return Contrast(
            outcome,
            (population if d == self._arm else signal(d)[0])[None],
            np.ones((1, len(arm))),
            intercept=False,
            arm=arm,
            propensity=raw,
            trim=self.spec.trim,
            treated_only=self.treated_only,
            representer=representer,
            gap=population * tilt / (m * (1 - m)),
            errors=errors,
        )

    def confounded(self, roles: Roles, values: Columns) -> Confounded:
        """Both arms count the same, so that the basis is sized to the smaller."""
        arm, share = values[self._arm], np.average(values[self._arm], weights=self.sample.weights)
        emphasis = np.where(arm, 1 / share, 1 / (1 - share))
        return replace(super().confounded(roles, values), emphasis=emphasis)

    def balanced(
        self, basis: Basis, rows: Rows, roles: Roles, values: Columns, residuals: Columns
    ) -> Moments:
        names = [name for name in (roles.outcome, *roles.treatments) if name != self._arm]
        targets = np.array([values[name][rows] for name in names])
        errors = np.array([self._errors(name, values, residuals) for name in names])[..., rows]
        stack = self.moments(roles, values, residuals).take(rows)
        return balancing.balanced(basis, stack, targets, targets - errors.swapaxes(0, 1))

    def _errors(self, target: str, values: Columns, residuals: Columns) -> list[Vector]:
        """The target less its mean in arm 0, and less its mean in arm 1."""
        constants, keys = self._constants, [(target, 0), (target, 1)]
        return [
            values[target] - constants[k] if k in constants else residuals[self._name(*k)]
            for k in keys
        ]

    def _name(self, target: str, value: int) -> str:
        return f"{target} | {self._arm} = {value}"

    @property
    def stacking(self) -> Stacking:
        """Weights that sum to one keep probabilities within 0 and 1."""
        return "nnls1" if self.spec.stacking == "nnls" else self.spec.stacking

    @classmethod
    def check_options(cls, spec: Spec) -> None:
        refusals.check_options(spec, cls.simpler)

    @classmethod
    def absorbs(cls, spec: Spec, large: Sequence[Grouping], clusters: Sequence[Index]) -> bool:
        refusals.check_categories(spec, large, clusters, cls.simpler)
        return False

    def check_sample(self) -> None:
        refusals.check_sample(self.spec, self.sample, self._arm, self.simpler)

    @classmethod
    def flaw(cls, row: Estimate, spec: Spec) -> str | None:
        if not (row.overlap and (row.overlap.poor_share or 0) > POOR_OVERLAP):
            return None
        rare = " If one arm is just rare, lower 'trim'." if row.overlap.clipped else ""
        return (
            f"Overlap is poor: {row.overlap.poor_share:.0%} of the "
            f"{'treated' if cls.treated_only else 'rows'} have a propensity of "
            f"'{(spec.instruments or spec.treatments)[0]}' so near 0 or 1 that the other arm has "
            "next to no rows like them. For them the estimate is an extrapolation, and its "
            "interval cannot be trusted. Keep only the rows that could be in either arm, or use "
            f"the model '{cls.simpler}', which gives the others little weight.{rare}"
        )

    def cautions(self, headline: Sequence[Estimate]) -> Iterator[str]:
        for (name, value), constant in self._constants.items():
            kind = "Every" if name == self.spec.outcome else "Non-compliance is one-sided: every"
            yield (
                f"{kind} row with '{self._arm}' = {value} has '{name}' = {constant:g}, so that "
                "mean was not fitted."
            )
        trim = self.spec.trim
        for count in (r.overlap.clipped for r in headline if r.overlap and r.overlap.clipped):
            yield f"The propensities of {count:,} rows were clipped to [{trim:g}, {1 - trim:g}]."

    def sections(
        self, moments: Moments, treatments: Vector, headline: Sequence[Estimate]
    ) -> dict[str, Any]:
        return {"propensities": cast(Contrast, moments).propensities(self._arm)}
