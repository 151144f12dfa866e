"""The regressions of the outcome and the treatments on the instruments."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ivstack.arrays import Index, Matrix, Vector, whitener
from ivstack.inference.covariance import Covariance
from ivstack.inference.overlap import Weighting
from ivstack.inference.rank import orthonormalizer


@dataclass(frozen=True)
class Moments:
    """Each row's part in E[instruments · (outcome − θ'treatments − intercept)] = 0.

    The matrices are (columns, rows).
    """

    outcome: Vector
    treatments: Matrix
    instruments: Matrix
    weighting: Weighting | None = None
    """Of a model that compares two arms."""
    intercept: bool = True
    echoes: Matrix | None = None
    """For instruments that are made from other rows' treatments: the row's own treatment, scaled
    to the size of the instrument's noise. Row i's error then meets row j's treatment and the
    reverse, which adds to the variance (Chao, Swanson, Hausman, Newey and Woutersen 2012)."""

    @classmethod
    def of_ratio(cls, numerator: Vector, denominator: Vector, weighting: Weighting) -> "Moments":
        """θ is the ratio of the two means."""
        return cls(numerator, denominator[None], np.ones((1, len(numerator))), weighting, False)

    def take(self, rows: Index) -> "Moments":
        own = _columns(self, rows)
        if self.weighting:
            own["weighting"] = replace(self.weighting, **_columns(self.weighting, rows))
        return replace(self, **own)


def _columns(record: object, rows: Index) -> dict[str, Any]:
    return {k: v[..., rows] for k, v in vars(record).items() if isinstance(v, np.ndarray)}


@dataclass(frozen=True)
class Slopes:
    """Of one regression on the instruments."""

    coefficients: Vector
    std_errors: Vector


class ReducedForm:
    """Works on columns times the root of the weights, with orthonormal instruments."""

    def __init__(self, data: Moments, weights: Vector, dependence: Covariance) -> None:
        self.dependence = dependence
        columns = np.vstack([data.outcome, data.treatments, data.instruments])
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
        self._echoes = np.zeros_like(self.coefficients)
        if data.echoes is not None:
            free = max(dependence.rows - dependence.absorbed, 1)
            self._echoes = self.targets @ (data.echoes * np.sqrt(weights / free)).T @ self.basis

    def echo(self, contrast: Vector) -> Vector:
        """Its outer product adds to the covariance of `contrast @ coefficients`."""
        return contrast @ self._echoes

    def covariance_of(self, contrast: Vector) -> Matrix:
        """Of `contrast @ coefficients`, from the residuals of that regression."""
        # A perfect fit leaves no error; the factor keeps its F finite.
        errors = (
            contrast @ self.targets - (1 - 1e-12) * contrast @ self.coefficients @ self.instruments
        )
        plain = self.dependence.of_sums(self.instruments * errors, len(self.instruments))
        return plain + np.outer(self.echo(contrast), self.echo(contrast))

    def slopes(self, contrast: Vector, covariance: Matrix) -> Slopes:
        """In the units of the original instruments."""
        variances = np.diag(self.basis @ covariance @ self.basis.T)
        return Slopes(
            self.basis @ (contrast @ self.coefficients), np.sqrt(np.maximum(variances, 0))
        )

    def errors(self, estimates: Vector) -> Vector:
        return self.targets[0] - np.dot(
            estimates, self.targets[1:]
        )  # With one row, @ is far slower.

    @cached_property
    def null_covariance(self) -> Matrix:
        """Of `coefficients`, (targets, targets, instruments, instruments). A contrast of it is the
        covariance under the null that the instruments do not predict that contrast of targets."""
        targets, count = len(self.targets), len(self.instruments)
        scores = (self.targets[:, None] * self.instruments).reshape(targets * count, -1)
        joint = self.dependence.of_sums(scores, slopes=0) + np.outer(self._echoes, self._echoes)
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
