"""Learners of E[target | controls].

Each module has `fit(training, requests)`, which yields one `Model` per request. The requests of
one call have the same controls and degree, and may share work. A request is a learner and its
target, which is in moderate units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ivstack.arrays import Index, Matrix, Vector
from ivstack.constraints import Pairs
from ivstack.controls import Controls
from ivstack.folds import split

INNER_FOLDS = 10


@dataclass(frozen=True)
class Training:
    """The rows outside one fold. Every cell of `controls` holds at least one of them."""

    controls: Controls
    forbidden: Pairs
    cell: Index
    weights: Vector
    clusters: Index | None
    seed: list[int]

    @cached_property
    def inner_folds(self) -> Index:
        return split(len(self.cell), self.clusters, INNER_FOLDS, self.seed)


@dataclass(frozen=True)
class Model:
    predict: Callable[[Matrix], Vector]
    """Takes values of the controls, (controls, cells)."""
    fitted: Vector | None = None
    """Its predictions for the training cells, when training left them at hand."""
    rounding: float = 1e-10
    """A bound on the relative rounding error of a prediction."""
