"""The regressions of the outcome and the treatments on the instruments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.arrays import Index, Matrix, Vector, sums, whitener


@dataclass(frozen=True)
class Residuals:
    """The model's columns with the controls taken out, each (columns, rows)."""

    outcome: Vector
    treatments: Matrix
    instruments: Matrix
    weights: Vector
    clusters: Index | None
    absorbed: int = 1
    """The coefficients spent on the controls, counting the intercept."""


class ReducedForm:
    """Works on centred columns times the root of the weights, with orthonormal instruments."""

    def __init__(self, data: Residuals) -> None:
        self._data = data
        columns = np.vstack([data.outcome, data.treatments, data.instruments])
        split = 1 + len(data.treatments)
        norms = np.sqrt(columns[split:] ** 2 @ data.weights)
        columns -= (columns @ data.weights / data.weights.sum())[:, None]
        columns *= np.sqrt(data.weights)
        self.targets: Matrix = columns[:split]
        """The outcome, then the treatments."""
        self.basis = whitener(columns[split:] @ columns[split:].T, norms)
        """Turns coefficients of `instruments` into those of the original instruments."""
        self.instruments: Matrix = np.dot(self.basis.T, columns[split:])
        self.coefficients: Matrix = self.targets @ self.instruments.T
        """(targets, instruments)"""

    def scores(self, errors: Vector) -> Matrix:
        """The instruments times `errors`, summed within clusters: (instruments, clusters)."""
        scores, clusters = self.instruments * errors, self._data.clusters
        return scores if clusters is None else np.array([sums(clusters, row) for row in scores])

    def correction(self, slopes: int) -> float:
        """HC1's n/(n-k), or Stata's G/(G-1)·(n-1)/(n-k) for G clusters."""
        rows, clusters = len(self._data.weights), self._data.clusters
        free = rows - self._data.absorbed - slopes
        if clusters is None:
            return rows / free
        count = clusters.max() + 1
        return count / (count - 1) * (rows - 1) / free

    @cached_property
    def covariance(self) -> Matrix:
        """Of `coefficients`, robust: (targets, targets, instruments, instruments)."""
        # An instrument that equals its treatment leaves no error; the factor keeps its F finite.
        errors = self.targets - np.dot((1 - 1e-12) * self.coefficients, self.instruments)
        scores = [self.scores(row) for row in errors]
        products = np.array([[left @ right.T for right in scores] for left in scores])
        return self.correction(len(self.instruments)) * products

    def covariance_of(self, left: Vector, right: Vector) -> Matrix:
        """Between `left @ coefficients` and `right @ coefficients`."""
        return np.einsum("a,b,abij->ij", left, right, self.covariance)
