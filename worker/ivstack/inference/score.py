"""What a solver gives, and what a variance or a further analysis takes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ivstack.numerics.arrays import Matrix, Vector


@dataclass(frozen=True)
class Score:
    """To first order, the estimates miss the effects by `influence @ errors`."""

    estimates: Vector
    influence: Matrix
    """The weight of each row in each estimate, (treatments, rows)."""
    errors: Matrix
    """(treatments, rows)"""
    parts: Matrix
    """Each row's part in that, from which the variance comes. It may allow for leverage."""
    echo: Vector
    """Its square adds to each estimate's variance: see `Moments.echoes`."""


def joined(scores: Sequence[Score]) -> Score:
    """The estimates of several equations, one after another."""
    each = ([getattr(score, field.name) for score in scores] for field in fields(Score))
    return Score(*map(np.concatenate, each)) if scores[1:] else scores[0]
