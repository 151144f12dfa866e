"""The regressions of the outcome and the treatments on the instruments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.arrays import Matrix, Vector, whitener
from ivstack.inference.covariance import Covariance


@dataclass(frozen=True)
class Moments:
    """Each row's part in E[instruments · (outcome − θ'treatments − intercept)] = 0.

    The matrices are (columns, rows).
    """

    outcome: Vector
    treatments: Matrix
    instruments: Matrix


class ReducedForm:
    """Works on centred columns times the root of the weights, with orthonormal instruments."""

    def __init__(self, data: Moments, weights: Vector, dependence: Covariance) -> None:
        self.dependence = dependence
        columns = np.vstack([data.outcome, data.treatments, data.instruments])
        split = 1 + len(data.treatments)
        norms = np.sqrt(columns[split:] ** 2 @ weights)
        columns -= (columns @ weights / weights.sum())[:, None]
        columns *= np.sqrt(weights)
        self.targets: Matrix = columns[:split]
        """The outcome, then the treatments."""
        self.basis = whitener(columns[split:] @ columns[split:].T, norms)
        """Turns coefficients of `instruments` into those of the original instruments."""
        self.instruments: Matrix = np.dot(self.basis.T, columns[split:])
        self.coefficients: Matrix = self.targets @ self.instruments.T
        """(targets, instruments)"""

    def scores(self, errors: Vector) -> Matrix:
        """The instruments times `errors`, summed within clusters: (instruments, clusters)."""
        return self.dependence.totals(self.instruments * errors)

    @cached_property
    def covariance(self) -> Matrix:
        """Of `coefficients`, robust: (targets, targets, instruments, instruments)."""
        # An instrument that equals its treatment leaves no error; the factor keeps its F finite.
        errors = self.targets - np.dot((1 - 1e-12) * self.coefficients, self.instruments)
        scores = [self.scores(row) for row in errors]
        products = np.array([[left @ right.T for right in scores] for left in scores])
        return self.dependence.correction(len(self.instruments)) * products

    def covariance_of(self, left: Vector, right: Vector) -> Matrix:
        """Between `left @ coefficients` and `right @ coefficients`."""
        return np.einsum("a,b,abij->ij", left, right, self.covariance)
