"""What a kind of learner is given, and what it must provide."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np

from ivstack.data.cells import Control, Controls
from ivstack.data.folds import draw_folds
from ivstack.learners.constraints import Pairs
from ivstack.numerics.arrays import Index, Matrix, Vector
from ivstack.numerics.grouping import Grouping
from ivstack.numerics.points import Points
from ivstack_schemas.limits import Limits

Value = TypeVar("Value")


@dataclass(frozen=True)
class Training:
    """The training rows of one split. Every cell of `controls` holds at least one of them."""

    controls: Controls
    forbidden: Pairs
    cell: Index
    weights: Vector
    units: Index | None
    """The clusters or groups that inner folds must keep whole."""
    seed: list[int]
    fixed_effects: Sequence[Grouping] = ()
    """A learner minimises |M(target − prediction)|², where M takes these out."""
    penalties: dict[Hashable, tuple[Vector, float]] | None = None
    """If given, it keeps what cross-validation chose, for later fits of the same learner."""
    _done: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @cached_property
    def points(self) -> Points:
        return Points(self.cell, self.weights, self.fixed_effects)

    def inner_folds(self, count: int) -> Index:
        draw = partial(draw_folds, len(self.cell), self.units, count, self.seed)
        return self.once(("inner folds", count), draw)

    def once(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """Shares `work` among the fits of a batch."""
        if key not in self._done:
            self._done[key] = work()
        return self._done[key]


@dataclass(frozen=True)
class Predictor:
    """A fitted learner."""

    predict: Callable[[Matrix], Vector]
    """Takes values of the controls, (controls, cells)."""
    fitted: Vector | None = None
    """Its predictions for the training cells, when training left them at hand."""
    rounding: float = 1e-10
    """A bound on the relative rounding error of a prediction."""

    @classmethod
    def constant(cls, value: float) -> "Predictor":
        return cls(lambda values: np.full(values.shape[1], value))

    def at(self, training: Training) -> Vector:
        """Its predictions for the training cells."""
        return self.predict(training.controls.values) if self.fitted is None else self.fitted


@dataclass(frozen=True)
class Reach:
    """The functions that some learners can fit, beyond linear ones."""

    order: int
    """The most factors in a product."""
    smooth: bool = False
    steps: bool = False
    controls: tuple[str, ...] = ()


class Kind(Protocol):
    """A module of `ivstack.learners`. `learner` is one of its spec classes, and `columns` are the
    controls that it sees."""

    def with_defaults(
        self, learner: Any, rows: int, columns: Sequence[Control], forbidden: Pairs, limits: Limits
    ) -> Any:
        """Fills in what depends on the data, and refuses what is past a limit."""

    def seconds(
        self, learner: Any, rows: float, columns: Sequence[Control], forbidden: Pairs
    ) -> float:
        """Roughly how long one fit takes on one core, if none of the rows repeats."""

    def reach(self, learner: Any) -> Reach:
        """What it can fit. The balancing basis goes no further than a job's learners."""

    def batch(self, learner: Any) -> Hashable | None:
        """Fits on the same rows share a step if this is equal for them, and is not None."""

    def fit(
        self, training: Training, requests: Sequence[tuple[Any, Vector]]
    ) -> Iterator[Predictor]:
        """Fits each request of a batch. A request is a learner and a target in moderate units."""

    def fit_logit(
        self, training: Training, requests: Sequence[tuple[Any, Vector]]
    ) -> Iterator[Predictor]:
        """Fits the log odds of targets that hold both 0 and 1. There are no fixed effects."""
