"""Weighted least squares on a dictionary, which keeps every term that a QR decomposition can."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve

from ivstack.data.cells import Controls
from ivstack.learners.polynomial.expansion import Expansion
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import Matrix, Vector
from ivstack.numerics.points import Points
from ivstack.numerics.rank import DOUBLE, independent, triangle


class Projection:
    def __init__(self, dictionary: Dictionary, controls: Controls, points: Points) -> None:
        expansion = Expansion(dictionary, controls, points)
        self.expansion, self._points = expansion, points
        roots, columns = np.sqrt(self._points.weights), controls.columns
        factor = triangle(block * roots[some] for some, block in expansion.blocks())
        rounding = np.zeros((dictionary.width, 2))
        for at, term in enumerate(dictionary.terms, 1):
            rounding[at] = np.sum([columns[control].rounding for control, _ in term], axis=0)
        self.norms = np.linalg.norm(factor, axis=0)
        double, single = rounding.T * self.norms
        errors = expansion.errors + double + DOUBLE * self.norms
        self.kept, self.factor = independent(factor, errors, single)
        """Positions in the dictionary, the constant first."""

    def coefficients(self, targets: Sequence[Vector]) -> Matrix:
        """(targets, width), for targets from which the effects have been taken out."""
        totals = [self._points.totals(target) for target in targets]
        found = np.zeros((len(targets), len(self.norms)))
        for some, block in self.expansion.blocks():
            # One target at a time, so that its rounding does not depend on the others.
            for row, total in zip(found, totals, strict=True):
                row += block @ total[some]
        for row in found:
            row[:], row[self.kept] = 0, cho_solve((self.factor, False), row[self.kept])
        return found

    def residuals(self, targets: Sequence[Vector]) -> Matrix:
        """(targets, rows)"""
        left = np.array(targets)
        for _ in range(2):  # The second pass recovers the digits that the first loses.
            coefficients = self.coefficients(list(left))
            blocks = self.expansion.blocks()
            self._points.subtract(left, ((some, coefficients @ block) for some, block in blocks))
        return left
