"""The regressions of the outcome and the treatments on the instruments."""

from functools import cached_property

import numpy as np

from ivstack.inference.moments import Moments
from ivstack.inference.variances import Variance
from ivstack.numerics.arrays import Matrix, Vector, whitener
from ivstack.numerics.rank import orthonormalizer


class Regressions:
    """Works on columns times the root of the weights, with orthonormal instruments."""

    def __init__(self, data: Moments, weights: Vector, variance: Variance) -> None:
        self.variance = variance
        columns = data.columns
        split = 1 + len(data.treatments)
        norms = np.sqrt(columns[split:] ** 2 @ weights)
        if data.intercept:
            columns -= (columns @ weights / weights.sum())[:, None]
        columns *= np.sqrt(weights)
        self.targets: Matrix = columns[:split]
        """The outcome, then the treatments."""
        self.basis = orthonormalizer(columns[split:], 1e-10 * norms)
        """Turns coefficients of `instruments` into those of the original instruments."""
        self.instruments: Matrix = np.dot(self.basis.T, columns[split:])
        self.coefficients: Matrix = self.targets @ self.instruments.T
        """(targets, instruments)"""
        self.scored_targets, self.scored_instruments = self.targets, self.instruments
        """Those from which variances come."""
        if data.adjusted:
            adjusted = data.adjusted.columns * np.sqrt(weights)
            self.scored_targets = adjusted[:split]
            self.scored_instruments = np.dot(self.basis.T, adjusted[split:])
        self._echoes = np.zeros_like(self.coefficients)
        if data.echoes is not None:
            free = max(variance.rows - variance.absorbed, 1)
            self._echoes = self.targets @ (data.echoes * np.sqrt(weights / free)).T @ self.basis

    def echo(self, contrast: Vector) -> Vector:
        """Its outer product adds to the covariance of `contrast @ coefficients`."""
        return contrast @ self._echoes

    def covariance_of(self, contrast: Vector) -> Matrix:
        """The covariance of `contrast @ coefficients`, from the residuals of that regression."""
        # A perfect fit leaves no error; the factor keeps its F finite.
        fitted = (1 - 1e-12) * contrast @ self.coefficients @ self.instruments
        errors = contrast @ self.scored_targets - fitted
        plain = self.variance.of_sums(self.scored_instruments * errors, len(self.instruments))
        return plain + np.outer(self.echo(contrast), self.echo(contrast))

    def slopes(self, contrast: Vector, covariance: Matrix) -> tuple[Vector, Vector]:
        """The coefficients and their errors, in the units of the original instruments."""
        variances = np.diag(self.basis @ covariance @ self.basis.T)
        return self.basis @ (contrast @ self.coefficients), np.sqrt(np.maximum(variances, 0))

    @cached_property
    def null_covariance(self) -> Matrix:
        """The covariance of `coefficients`, (targets, targets, instruments, instruments). A
        contrast of it holds under the null that the instruments do not predict that contrast."""
        targets, count = len(self.targets), len(self.instruments)
        scores = (self.scored_targets[:, None] * self.scored_instruments).reshape(
            targets * count, -1
        )
        joint = self.variance.of_sums(scores, slopes=0) + np.outer(self._echoes, self._echoes)
        return joint.reshape(targets, count, targets, count).swapaxes(1, 2).copy()

    def null_covariance_of(self, left: Vector, right: Vector) -> Matrix:
        """The covariance between `left @ coefficients` and `right @ coefficients`."""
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
