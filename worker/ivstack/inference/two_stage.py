"""Two-stage least squares with robust errors, its first stage, and Hansen's J test."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc

from ivstack.arrays import Vector, whitener
from ivstack.inference.reduced_form import ReducedForm


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        return chdtrc(self.degrees_of_freedom, self.statistic)


@dataclass(frozen=True)
class FirstStage:
    coefficients: Vector
    std_errors: Vector
    f_statistic: float
    conditional_f_statistic: float
    """NaN with one treatment."""


def is_defined(form: ReducedForm) -> bool:
    """Whether the instruments move each treatment separately, by more than rounding."""
    first = form.coefficients[1:]
    norms = np.linalg.norm(form.targets[1:], axis=1)
    return whitener(first @ first.T, 1e-5 * norms).shape[1] == len(first) <= first.shape[1]


def two_stage(form: ReducedForm) -> tuple[Vector, Vector, ChiSquare | None]:
    """The treatments' estimates and standard errors, and the J test if it is defined."""
    outcome, first = form.coefficients[0], form.coefficients[1:]
    norms = np.linalg.norm(first, axis=1)[:, None]
    solver = np.linalg.pinv((first / norms).T) / norms
    estimates = solver @ outcome
    scores = form.scores(form.targets[0] - estimates @ form.targets[1:])
    meat = scores @ scores.T
    variances = form.dependence.correction(len(first)) * np.diag(solver @ meat @ solver.T)
    errors = np.sqrt(np.maximum(variances, 0))

    spare, weighting = len(outcome) - len(first), whitener(meat)
    if spare == 0 or weighting.shape[1] < len(outcome):
        return estimates, errors, None
    # J is the efficient GMM objective at its minimum, weighted by the 2SLS residuals.
    statistic = float(np.sum((outcome @ weighting @ null_space(first / norms @ weighting)) ** 2))
    return estimates, errors, ChiSquare(statistic, spare)


def first_stage(form: ReducedForm, treatment: int) -> FirstStage:
    """F is the effective F of Montiel Olea and Pflueger, the robust F for one instrument."""
    slopes, covariance = form.coefficients[1 + treatment], form.covariance[(1 + treatment,) * 2]
    errors = np.sqrt(np.maximum(np.diag(form.basis @ covariance @ form.basis.T), 0))
    several = len(form.targets) > 2
    return FirstStage(
        coefficients=form.basis @ slopes,
        std_errors=errors,
        f_statistic=slopes @ slopes / np.trace(covariance),
        conditional_f_statistic=_conditional_f(form, treatment) if several else math.nan,
    )


def _conditional_f(form: ReducedForm, treatment: int) -> float:
    """Sanderson and Windmeijer's F, in the effective F's robust form.

    It is the effective F of what a 2SLS fit on the other treatments leaves of this one, over
    the directions of the instruments that those treatments do not use.
    """
    others = [at for at in range(1, len(form.targets)) if at != 1 + treatment]
    norms = np.linalg.norm(form.coefficients[others], axis=1)
    used = form.coefficients[others] / norms[:, None]
    contrast = np.eye(len(form.targets))[1 + treatment]
    contrast[others] = -np.linalg.lstsq(used.T, form.coefficients[1 + treatment])[0] / norms
    left, free = contrast @ form.coefficients, null_space(used)
    return left @ left / np.trace(free.T @ form.covariance_of(contrast, contrast) @ free)
