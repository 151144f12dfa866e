"""Whether the rows of each arm have counterparts in the other."""

from dataclasses import dataclass

import numpy as np

from ivstack.arrays import Vector

THIN = 25
"""A row has next to no counterpart where an arm is this many times rarer than it is overall."""

EXTREME = 0.01
"""Nor has it if its propensity is this close to 0 or 1, and is clipped."""


@dataclass(frozen=True)
class Weighting:
    """How a comparison of two arms weights each row."""

    arm: Vector
    propensity: Vector
    """Of arm 1, before it is clipped to `trim`."""
    trim: float
    treated_only: bool
    """Whether the effect is that in arm 1."""
    representer: Vector
    """The weight α of the row's outcome."""
    contrast: Vector
    """α were the row in arm 1, less α were it in arm 0; zero outside the population."""
    errors: Vector
    """Of the outcome's mean in the row's own arm."""


@dataclass(frozen=True)
class Overlap:
    clipped: int
    poor_share: float


def overlap(weighting: Weighting, weights: Vector) -> Overlap:
    m, share = weighting.propensity, np.average(weighting.arm, weights=weights)
    extremity = np.minimum(m, 1 - m)
    poor = (extremity < min(weighting.trim, EXTREME)) | (1 - m < (1 - share) / THIN)
    if weighting.treated_only:
        weights = weights * weighting.arm
    else:
        poor |= m < share / THIN
    return Overlap(int(np.sum(extremity < weighting.trim)), np.average(poor, weights=weights))
