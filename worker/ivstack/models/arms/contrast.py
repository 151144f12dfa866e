"""The moments of a comparison of two arms, and whether the arms overlap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ivstack.inference.moments import Moments
from ivstack.numerics.arrays import Matrix, Vector
from ivstack.thresholds import EXTREME, THIN
from ivstack_schemas.result import Propensities


@dataclass(frozen=True, kw_only=True)
class Contrast(Moments):
    """θ is the mean of `outcome` over that of `treatments`. The only instrument is a constant."""

    arm: Vector
    propensity: Vector
    """That of arm 1, before it is clipped to `trim`."""
    trim: float
    treated_only: bool
    """Whether the population is arm 1 alone."""
    representer: Vector
    """The weight α of the row's outcome."""
    gap: Vector
    """α if the row were in arm 1, less α if it were in arm 0. It is 0 outside the population."""
    errors: Vector
    """The outcome, less its mean in the row's own arm."""

    def within(self, absorb: Callable[[Matrix], Matrix], intercept: bool) -> Self:
        return self

    @property
    def variation(self) -> Matrix:
        return (self.arm - self.propensity)[None]

    def reliance(self, influence: Vector, weights: Vector) -> Vector:
        return self.representer * np.sqrt(weights)

    def sensitivity(self, weights: Vector) -> tuple[float, float]:
        columns = [self.outcome, self.errors**2, self.representer**2, self.gap]
        estimate, variance, plain, gap = np.average(columns, 1, weights)
        debiased = 2 * gap - plain  # Errors in the propensity move it only at second order.
        return estimate, variance * (debiased if debiased > 0 else plain)

    def details(self, weights: Vector) -> dict[str, Any]:
        m, share = self.propensity, np.average(self.arm, weights=weights)
        extremity = np.minimum(m, 1 - m)
        poor = (extremity < min(self.trim, EXTREME)) | (1 - m < (1 - share) / THIN)
        if self.treated_only:
            weights = weights * self.arm
        else:
            poor |= m < share / THIN
        clipped = int(np.sum(extremity < self.trim))
        return {"overlap": {"clipped": clipped, "poor_share": np.average(poor, weights=weights)}}

    def propensities(self, column: str) -> Propensities:
        m = np.clip(self.propensity, 0, 1)
        zeros, ones = (np.histogram(m[self.arm == at], 25, (0, 1))[0].tolist() for at in (0, 1))
        return Propensities(column=column, least=m.min(), greatest=m.max(), zeros=zeros, ones=ones)
