"""The regressions of the outcome and the treatments on the instruments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.arrays import Matrix, Vector, whitener
from ivstack.inference.covariance import Covariance
from ivstack.inference.rank import orthonormalizer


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
        self.basis = orthonormalizer(columns[split:], 1e-10 * norms)
        """Turns coefficients of `instruments` into those of the original instruments."""
        self.instruments: Matrix = np.dot(self.basis.T, columns[split:])
        self.coefficients: Matrix = self.targets @ self.instruments.T
        """(targets, instruments)"""

    def covariance_of(self, contrast: Vector) -> Matrix:
        """Of `contrast @ coefficients`, from the residuals of that regression."""
        # A perfect fit leaves no error; the factor keeps its F finite.
        errors = (
            contrast @ self.targets - (1 - 1e-12) * contrast @ self.coefficients @ self.instruments
        )
        return self.dependence.of_sums(self.instruments * errors, len(self.instruments))

    @cached_property
    def null_covariance(self) -> Matrix:
        """Of `coefficients`, (targets, targets, instruments, instruments). A contrast of it is the
        covariance under the null that the instruments do not predict that contrast of targets."""
        targets, count = len(self.targets), len(self.instruments)
        scores = (self.targets[:, None] * self.instruments).reshape(targets * count, -1)
        joint = self.dependence.of_sums(scores, slopes=0)
        return joint.reshape(targets, count, targets, count).swapaxes(1, 2).copy()

    def null_covariance_of(self, left: Vector, right: Vector) -> Matrix:
        """Between `left @ coefficients` and `right @ coefficients`."""
        return np.tensordot(right, np.tensordot(left, self.null_covariance, 1), 1)

    @cached_property
    def null_variances(self) -> Matrix:
        """Its trace over the instruments, (targets, targets)."""
        return np.einsum("abii->ab", self.null_covariance)

    @cached_property
    def null_spread(self) -> float:
        """No contrast's covariance has an eigenvalue above this share of its trace."""
        scale = whitener(self.null_variances)
        joint = np.einsum("ac,bd,abij->cidj", scale, scale, self.null_covariance, optimize=True)
        return np.linalg.eigvalsh(joint.reshape(len(scale.T) * len(self.instruments), -1))[-1]
