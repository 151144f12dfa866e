"""Rows reduced to "points": those that share their cell and their fixed effects."""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from ivstack.numerics.absorption import PRECISE, Absorber
from ivstack.numerics.arrays import Index, Matrix, Vector, examples, group, is_each_row, sums
from ivstack.numerics.grouping import Grouping


class Points:
    """With no fixed effects, the points are the cells and nothing is absorbed."""

    def __init__(self, cell: Index, weights: Vector, effects: Sequence[Grouping]) -> None:
        distinct = not effects or cell.max() + 1 == len(cell)
        columns = [each for e in effects for each in (e.level, *e.slopes.values())]
        self.point = cell if distinct else group([cell, *columns], len(cell))
        """Each row's point."""
        self.are_rows = is_each_row(self.point)
        example = slice(None) if self.are_rows else examples(self.point)
        self.cell = cell[example]
        """Each point's cell."""
        self.row_weights = weights
        self.weights = weights if self.are_rows else sums(self.point, weights)
        self._plain = self.are_rows and bool((weights == 1).all())
        self.absorber = (
            Absorber([e.take(example) for e in effects], self.weights) if effects else None
        )

    def over(self, example: Index, weights: Vector) -> "Points":
        """The same points, for rows that stand for several, given an `example` of each."""
        found = copy(self)
        found.point, found.row_weights = self.point[example], weights
        found.are_rows = found._plain = False
        return found

    def totals(self, values: Vector) -> Vector:
        """The weighted sum of the rows' `values` at each point. It may be `values` itself."""
        if self.are_rows:
            return values if self._plain else self.row_weights * values
        return sums(self.point, self.row_weights * values)

    def subtract(self, columns: Matrix, fits: Iterable[tuple[slice, Matrix]]) -> None:
        """Takes `fits`, which come for some points at a time, out of the rows' `columns`."""
        if self.are_rows:
            for some, fitted in fits:
                columns[:, some] -= fitted
        else:
            columns -= np.hstack([fitted for _, fitted in fits]).take(self.point, axis=1)

    def absorb(self, values: Vector) -> Vector:
        """The rows' `values` with the fixed effects taken out."""
        if self.absorber is None:
            return values
        means = self.totals(values) / self.weights
        return values - (means - self.absorber.residuals(means))[self.point]

    def absorb_cells(self, values: Vector, tolerance: float = PRECISE) -> Vector:
        """The cells' `values` at each point, with the fixed effects taken out."""
        values = values[self.cell]
        return values if self.absorber is None else self.absorber.residuals(values, tolerance)
