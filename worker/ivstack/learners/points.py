"""Rows reduced to "points": those that share their cell and their fixed effects."""

from collections.abc import Sequence

from ivstack.numerics.absorption import PRECISE, Absorber
from ivstack.numerics.arrays import Index, Vector, examples, group, sums
from ivstack.numerics.grouping import Grouping


class Points:
    """With no fixed effects, the points are the cells and nothing is absorbed."""

    def __init__(self, cell: Index, weights: Vector, effects: Sequence[Grouping]) -> None:
        distinct = not effects or cell.max() + 1 == len(cell)
        columns = [each for e in effects for each in (e.level, *e.slopes.values())]
        self.point = cell if distinct else group([cell, *columns], len(cell))
        """Each row's point."""
        example = examples(self.point)
        self.cell = cell[example]
        """Each point's cell."""
        self.row_weights, self.weights = weights, sums(self.point, weights)
        self.absorber = (
            Absorber([e.take(example) for e in effects], self.weights) if effects else None
        )

    def totals(self, values: Vector) -> Vector:
        """The weighted sum of the rows' `values` at each point."""
        return sums(self.point, self.row_weights * values)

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
