"""What a solver gives, and what a variance or a further analysis takes."""

from dataclasses import dataclass

from ivstack.numerics.arrays import Matrix, Vector


@dataclass(frozen=True)
class Score:
    """To first order, the estimates miss the effects by `influence @ errors`."""

    estimates: Vector
    influence: Matrix
    """The weight of each row in each estimate, (treatments, rows)."""
    errors: Vector
    parts: Matrix
    """Each row's part in that, from which the variance comes. It may allow for leverage."""
    echo: Vector
    """Its square adds to each estimate's variance: see `Moments.echoes`."""
