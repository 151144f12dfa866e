"""What a kind of learner is given, and what it must provide."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from ivstack.arrays import Index, Matrix, Vector
from ivstack.data.cells import Control, Controls
from ivstack.data.folds import draw_folds
from ivstack.learners.constraints import Pairs
from ivstack.learners.points import Points
from ivstack_schemas.limits import Limits

INNER_FOLDS = 10


@dataclass(frozen=True)
class Training:
    """The training rows of one split. Every cell of `controls` holds at least one of them."""

    controls: Controls
    forbidden: Pairs
    cell: Index
    weights: Vector
    units: Index | None
    """What inner folds keep whole."""
    seed: list[int]
    effects: Sequence[Index] = ()
    """With M for taking these out, a learner minimises |M(target − prediction)|²."""

    @cached_property
    def points(self) -> Points:
        return Points(self.cell, self.weights, self.effects)

    @cached_property
    def inner_folds(self) -> Index:
        return draw_folds(len(self.cell), self.units, INNER_FOLDS, self.seed)


@dataclass(frozen=True)
class Predictor:
    """A fitted learner."""

    predict: Callable[[Matrix], Vector]
    """Takes values of the controls, (controls, cells)."""
    fitted: Vector | None = None
    """Its predictions for the training cells, when training left them at hand."""
    rounding: float = 1e-10
    """A bound on the relative rounding error of a prediction."""


class Kind(Protocol):
    """A module of `ivstack.learners`. `learner` is one of its spec classes, and `columns` are the
    controls that it sees."""

    def with_defaults(
        self, learner: Any, columns: Sequence[Control], forbidden: Pairs, limits: Limits
    ) -> Any:
        """Fills in what depends on the data, and refuses what is past a limit."""

    def seconds(
        self, learner: Any, rows: float, columns: Sequence[Control], forbidden: Pairs
    ) -> float:
        """One fit on one core, to within a small factor, if none of the rows repeats."""

    def batch(self, learner: Any) -> Hashable | None:
        """Fits on one `Training` with the same value share work. None: each stands alone."""

    def fit(
        self, training: Training, requests: Sequence[tuple[Any, Vector]]
    ) -> Iterator[Predictor]:
        """One for each request of a batch: a learner and its target, in moderate units."""
