"""The linear stages: partialling out controls, and finding redundant columns."""

from collections.abc import Sequence

import numpy as np

from ivstack.arrays import REDUNDANT, Index, Matrix, Vector, sums, whitener
from ivstack.data.cells import Controls
from ivstack.learners.polynomial.gram import Gram, Standardized
from ivstack.learners.polynomial.terms import Dictionary


def independent(gram: Matrix, variances: Vector) -> list[int]:
    """The columns that those before them do not determine, by a Cholesky factorisation."""
    factor = np.zeros_like(gram)
    kept: list[int] = []
    for at in range(len(gram)):
        left = gram[at, at:] - factor[: len(kept), at] @ factor[: len(kept), at:]
        if left[0] > REDUNDANT * variances[at]:
            factor[len(kept), at:] = left / np.sqrt(left[0])
            kept.append(at)
    return kept


class Projection:
    """Weighted least squares on a constant and the linear terms of `dictionary`."""

    def __init__(
        self, dictionary: Dictionary, controls: Controls, cell: Index, weights: Vector
    ) -> None:
        self.controls, self._cell, self._weights = controls, cell, weights
        products = Gram.of(dictionary, controls.values, cell, weights, [])
        gram, problem = products.terms, Standardized(products)
        kept = problem.varying[independent(problem.correlations, np.ones(len(gram)))]
        self.dictionary = Dictionary([dictionary.terms[at - 1] for at in kept])
        self.names = [controls.names[term[0][0]] for term in self.dictionary.terms]
        """The control behind each term that is not redundant."""
        self._whitener = whitener(gram[np.ix_([0, *kept], [0, *kept])])

    @property
    def rank(self) -> int:
        return self.dictionary.width

    def coefficients(self, targets: Sequence[Vector]) -> Matrix:
        """(targets, width)"""
        totals = np.array([sums(self._cell, self._weights * target) for target in targets])
        blocks = self.dictionary.blocks(self.controls.values)
        cross = sum(totals[:, cells] @ block.T for cells, block in blocks)
        return cross @ self._whitener @ self._whitener.T

    def residuals(self, targets: Sequence[Vector]) -> Matrix:
        """(targets, rows)"""
        left = np.array(targets)
        for _ in range(2):  # The second pass recovers the digits that normal equations lose.
            coefficients = self.coefficients(list(left))
            blocks = self.dictionary.blocks(self.controls.values)
            fitted = np.hstack([coefficients @ block for _, block in blocks])
            left -= fitted.take(self._cell, axis=1)
        return left
