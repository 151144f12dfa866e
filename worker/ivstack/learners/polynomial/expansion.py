"""A basis's terms at the points of some rows, with the fixed effects taken out of each.

Demeaning the terms, not the controls, is what makes a fit minimise the within loss.
"""

from collections.abc import Iterator

import numpy as np

from ivstack.data.cells import Controls
from ivstack.learners.polynomial.terms import Basis
from ivstack.numerics import absorption
from ivstack.numerics.arrays import Index, Matrix, is_each_row
from ivstack.numerics.points import Points
from ivstack.numerics.rank import BLOCK


class Expansion:
    def __init__(self, basis: Basis, controls: Controls, points: Points, rough: int = 0) -> None:
        """The last `rough` terms are absorbed less precisely. Beside targets that are absorbed
        precisely, the error of a fit is only the square of theirs."""
        self.basis, self.controls, self.points = basis, controls, points
        self.errors = np.zeros(basis.width)
        """The norm of what absorbing may have left in each term."""
        self._absorbed = np.zeros(basis.width, bool)
        if absorber := points.absorber:
            self._effects = np.zeros((absorber.size, basis.width))
            for at, (owners, column) in enumerate(basis.columns(controls.values), 1):
                values = column[points.cell]
                tolerance = absorption.PRECISE if at < basis.width - rough else absorption.ROUGH
                self._effects[:, at], left = absorber.coefficients(values, tolerance)
                size = np.sqrt(points.weights @ values**2)
                self.errors[at] = absorption.ERROR * tolerance * size
                rounding = sum(sum(controls.columns[control].rounding) for control in owners)
                floor = self.errors[at] + rounding * size
                self._absorbed[at] = np.sqrt(points.weights @ left**2) <= floor

    def blocks(self, points: Index | None = None) -> Iterator[tuple[slice, Matrix]]:
        """Positions in `points` (default: all), and their terms, (width, positions)."""
        in_order = points is None and is_each_row(self.points.cell)
        for start in range(0, len(self.points.cell if points is None else points), BLOCK):
            place = slice(start, start + BLOCK)
            some = place if points is None else points[place]
            block = self.basis.expand(
                self.controls.at(place if in_order else self.points.cell[some])
            )
            if self.points.absorber:
                block -= self.points.absorber.fitted(self._effects, some).T
                block[self._absorbed] = 0
            yield place, block
