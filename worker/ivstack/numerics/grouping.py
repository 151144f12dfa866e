"""One fixed effect: its levels, and what each level absorbs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ivstack.numerics.arrays import Index, Matrix, Rows, Vector, renumber, sums


@dataclass(frozen=True)
class Grouping:
    name: str
    level: Index
    """Each row's level, counted from 0."""
    reason: str = ""
    """Why it is absorbed although the spec does not list it."""
    controls: tuple[str, ...] = ()
    """The controls that it is made from."""
    whole: bool = True
    """Whether it replaces them, or takes only some of their levels."""
    slopes: Mapping[str, Vector] = field(default_factory=dict)
    """The columns on which each level has a slope of its own."""
    intercept: bool = True

    @property
    def levels(self) -> int:
        return int(self.level.max()) + 1

    @property
    def size(self) -> int:
        """The number of its coefficients."""
        return self.levels * (self.intercept + len(self.slopes))

    def take(self, rows: Rows) -> Self:
        slopes = {name: values[rows] for name, values in self.slopes.items()}
        return replace(self, level=renumber(self.level[rows])[1], slopes=slopes)

    def directions(self, weights: Vector) -> Matrix:
        """Its intercept and slopes, made orthonormal within each level under these weights. One
        that the earlier ones determine in a level is zero there."""
        level, found = self.level, list[Vector]()
        for column in [*([np.ones(len(level))] if self.intercept else []), *self.slopes.values()]:
            least = 1e-24 * sums(level, weights * column**2)
            for earlier in found * 2:  # Twice, as Gram-Schmidt needs.
                column = column - earlier * sums(level, weights * earlier * column)[level]
            squares = sums(level, weights * column**2)
            found.append(column / np.sqrt(np.where(squares > least, squares, np.inf))[level])
        return np.array(found)


def with_constant(effects: Sequence[Grouping], rows: int) -> Sequence[Grouping]:
    """With one level for all rows added, unless an effect has intercepts already."""
    if any(effect.intercept for effect in effects):
        return effects
    return [*effects, Grouping("", np.zeros(rows, np.intp))]
