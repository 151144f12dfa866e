"""Gram matrices: all that a linear fit needs to know about the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.arrays import REDUNDANT, Index, Matrix, Vector, sums
from ivstack.learners.polynomial.expansion import Expansion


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
    def of(cls, expansion: Expansion, rows: Index, targets: Sequence[Vector]) -> "Gram":
        """Over `rows`. Each point is expanded once, however many of them it holds."""
        dictionary, points = expansion.dictionary, expansion.points
        point, weights = points.point[rows], points.row_weights[rows]
        targets = [target[rows] for target in targets]
        totals = sums(point, weights)
        used = np.flatnonzero(totals)
        roots = np.sqrt(totals[used])
        scaled = [sums(point, weights * target)[used] / roots for target in targets]
        gram = np.zeros((dictionary.width, dictionary.width))
        cross = np.zeros((len(targets), dictionary.width))
        for some, block in expansion.blocks(used):
            block *= roots[some]
            gram += block @ block.T
            # One target at a time, so that its rounding does not depend on the others.
            for row, target in zip(cross, scaled, strict=True):
                row += block @ target[some]
        return cls(gram, cross, np.array([weights @ target**2 for target in targets]))

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(
            self.terms + other.terms, self.cross + other.cross, self.squares + other.squares
        )

    def error(self, target: int, coefficients: Matrix) -> Vector:
        """The sum of squared errors of each column of `coefficients`, (width, fits)."""
        fitted = np.einsum("tf,tf->f", coefficients, self.terms @ coefficients)
        return self.squares[target] - 2 * self.cross[target] @ coefficients + fitted


class Standardized:
    """A regression in which the terms that vary have mean 0 and variance 1."""

    def __init__(self, gram: Gram) -> None:
        self._gram = gram
        self._total = gram.terms[0, 0]
        means = gram.terms[0] / self._total
        squares = np.diag(gram.terms) / self._total
        self.varying = np.flatnonzero(squares - means**2 > REDUNDANT * squares)
        self._means = means[self.varying]
        self._spreads = np.sqrt(squares[self.varying] - self._means**2)
        products = gram.terms[np.ix_(self.varying, self.varying)] / self._total
        self.correlations: Matrix = (products - np.outer(self._means, self._means)) / np.outer(
            self._spreads, self._spreads
        )

    @cached_property
    def eigen(self) -> tuple[Vector, Matrix]:
        """The eigenvalues and eigenvectors of `correlations`, without its null space."""
        values, vectors = np.linalg.eigh(self.correlations)
        return values[values > REDUNDANT], vectors[:, values > REDUNDANT]

    def mean(self, target: int) -> float:
        return self._gram.cross[target, 0] / self._total

    def variance(self, target: int) -> float:
        return max(self._gram.squares[target] / self._total - self.mean(target) ** 2, 0.0)

    def covariances(self, target: int) -> Vector:
        products = self._gram.cross[target, self.varying] / self._total
        return (products - self._means * self.mean(target)) / self._spreads

    def ridge(self, target: int, penalties: Vector) -> Matrix:
        """Slopes b, (terms, penalties), that minimise mean((y - T b)²) + penalty·|b|²."""
        values, vectors = self.eigen
        rotated = self.covariances(target) @ vectors
        return vectors @ (rotated[:, None] / (values[:, None] + penalties))

    def coefficients(self, target: int, slopes: Matrix) -> Matrix:
        """Standardised `slopes` as coefficients of the dictionary, (width, fits)."""
        coefficients = np.zeros((len(self._gram.terms), slopes.shape[1]))
        coefficients[self.varying] = slopes / self._spreads[:, None]
        coefficients[0] = self.mean(target) - self._means @ coefficients[self.varying]
        return coefficients
