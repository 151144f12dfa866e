"""Gram matrices: all that a linear fit needs to know about the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add

import numpy as np

from ivstack.learners.polynomial.expansion import Expansion
from ivstack.numerics.arrays import REDUNDANT, Index, Matrix, Vector, renumber, sums, whitener


@dataclass(frozen=True)
class Gram:
    """Weighted sums over rows, for terms T (the constant first) and targets y."""

    terms: Matrix
    """T'T, (width, width)"""
    cross: Matrix
    """y'T, (targets, width)"""
    squares: Vector
    """y'y, (targets,)"""

    @classmethod
    def by_fold(cls, expansion: Expansion, folds: Index, targets: Sequence[Vector]) -> list["Gram"]:
        """A point is expanded once for each fold that it is in, however many rows it holds."""
        points, width = expansion.points, expansion.basis.width
        keys, stratum = renumber(folds * len(points.cell) + points.point)
        fold, point = np.divmod(keys, len(points.cell))
        roots = np.sqrt(sums(stratum, points.row_weights))
        weighted = [points.row_weights * target for target in targets]
        scaled = [sums(stratum, each) / roots for each in weighted]
        squares = np.array([sums(folds, a * b) for a, b in zip(weighted, targets, strict=True)])
        found = []
        for number in range(fold[-1] + 1):
            gram, cross = np.zeros((width, width)), np.zeros((len(targets), width))
            own = slice(*np.searchsorted(fold, [number, number + 1]))
            for some, block in expansion.blocks(point[own]):
                block *= roots[own][some]
                gram += block @ block.T
                # One target at a time, so that its rounding does not depend on the others.
                for row, target in zip(cross, scaled, strict=True):
                    row += block @ target[own][some]
            found.append(cls(gram, cross, squares[:, number]))
        return found

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(*map(add, vars(self).values(), vars(other).values()))

    def error(self, target: int, coefficients: Matrix) -> Vector:
        """The sum of squared errors of each column of `coefficients`, (width, fits)."""
        fitted = np.einsum("tf,tf->f", coefficients, self.terms @ coefficients)
        return self.squares[target] - 2 * self.cross[target] @ coefficients + fitted


class Standardized:
    """A regression in which the terms that vary have mean 0 and variance 1.

    Ridge leaves the first `free` terms after the constant unpenalised. A term's `roughness`
    divides it, and so multiplies its penalty by the square.
    """

    def __init__(self, gram: Gram, free: int = 0, roughness: Vector | None = None) -> None:
        self._gram = gram
        self._total = gram.terms[0, 0]
        means = gram.terms[0] / self._total
        squares = np.diag(gram.terms) / self._total
        self.varying = np.flatnonzero(squares - means**2 > REDUNDANT * squares)
        self._free = int(np.sum(self.varying <= free))
        self._means = means[self.varying]
        self._spreads = np.sqrt(squares[self.varying] - self._means**2)
        if roughness is not None:
            self._spreads *= roughness[self.varying]
        products = gram.terms[np.ix_(self.varying, self.varying)] / self._total
        products -= np.outer(self._means, self._means)
        self.correlations: Matrix = products / np.outer(self._spreads, self._spreads)

    @cached_property
    def _rotation(self) -> tuple[Matrix, Vector, Matrix]:
        """An orthonormal basis of the free terms; and the eigenvalues and eigenvectors, without the
        null space, of what they leave of the others. Both are in terms of all the terms."""
        free, matrix = self._free, self.correlations
        basis = np.zeros((len(matrix), 0))
        left, into = matrix, np.eye(len(matrix))
        if free:
            own = whitener(matrix[:free, :free])
            basis = np.vstack([own, np.zeros((len(matrix) - free, own.shape[1]))])
            shared = own.T @ matrix[:free, free:]
            left, into = matrix[free:, free:] - shared.T @ shared, into[:, free:] - basis @ shared
        values, vectors = np.linalg.eigh(left)
        vectors = vectors[:, values > REDUNDANT]
        return basis, values[values > REDUNDANT], into @ vectors if free else vectors

    def mean(self, target: int) -> float:
        return self._gram.cross[target, 0] / self._total

    def variance(self, target: int) -> float:
        return max(self._gram.squares[target] / self._total - self.mean(target) ** 2, 0.0)

    def covariances(self, target: int) -> Vector:
        products = self._gram.cross[target, self.varying] / self._total
        return (products - self._means * self.mean(target)) / self._spreads

    def ridge(self, target: int, penalties: Vector) -> Matrix:
        """Slopes b, (terms, penalties), that minimise mean((y - T b)²) + penalty·|b|²."""
        basis, values, vectors = self._rotation
        covariances = self.covariances(target)
        shrunk = vectors @ ((covariances @ vectors)[:, None] / (values[:, None] + penalties))
        return shrunk + (basis @ (covariances @ basis))[:, None]

    def coefficients(self, target: int, slopes: Matrix) -> Matrix:
        """Standardised `slopes` as coefficients of the dictionary, (width, fits)."""
        coefficients = np.zeros((len(self._gram.terms), slopes.shape[1]))
        coefficients[self.varying] = slopes / self._spreads[:, None]
        coefficients[0] = self.mean(target) - self._means @ coefficients[self.varying]
        return coefficients
