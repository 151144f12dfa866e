"""The first stage, and whether it is strong enough for the usual interval."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import chndtrix

from ivstack.arrays import Matrix, Vector
from ivstack.inference.reduced_form import ReducedForm, Slopes

TOLERATED_BIAS = 0.1


@dataclass(frozen=True)
class FirstStage:
    slopes: Slopes
    f_statistic: float = math.nan
    conditional_f_statistic: float = math.nan
    """NaN with one treatment."""
    critical_value: float = math.nan
    """For both statistics."""

    @property
    def is_strong(self) -> bool:
        least = self.critical_value
        return self.f_statistic >= least and not self.conditional_f_statistic < least


def first_stage(form: ReducedForm, treatment: int) -> FirstStage:
    """F is the effective F of Montiel Olea and Pflueger, the robust F for one instrument."""
    contrast = np.eye(len(form.targets))[1 + treatment]
    slopes, covariance = contrast @ form.coefficients, form.covariance_of(contrast)
    conditional, critical = math.nan, critical_value(covariance)
    if len(form.targets) > 2:
        left, given = _given_the_others(form, treatment)
        conditional, critical = left @ left / np.trace(given), max(critical, critical_value(given))
    return FirstStage(
        slopes=form.slopes(contrast, covariance),
        f_statistic=slopes @ slopes / np.trace(covariance),
        conditional_f_statistic=conditional,
        critical_value=critical,
    )


def critical_value(covariance: Matrix) -> float:
    """The effective F that rejects, at the 5% level, a bias over a tenth of its worst case.

    This is the simplified test of Montiel Olea and Pflueger (2013), for the `covariance` of the
    coefficients of orthonormal instruments. It is 23.1 for one, and falls with more.
    """
    shares, x = np.linalg.eigvalsh(covariance / np.trace(covariance)), 1 / TOLERATED_BIAS
    freedom = (1 + 2 * x) / (shares @ shares + 2 * x * shares[-1])
    return chndtrix(0.95, freedom, x * freedom) / freedom


def _given_the_others(form: ReducedForm, treatment: int) -> tuple[Vector, Matrix]:
    """For Sanderson and Windmeijer's F, in the effective F's robust form: the first stage of what
    a 2SLS fit on the other treatments leaves of this one, and its covariance over the directions
    of the instruments that those treatments do not use."""
    others = [at for at in range(1, len(form.targets)) if at != 1 + treatment]
    norms = np.linalg.norm(form.coefficients[others], axis=1)
    used = form.coefficients[others] / norms[:, None]
    contrast = np.eye(len(form.targets))[1 + treatment]
    contrast[others] = -np.linalg.lstsq(used.T, form.coefficients[1 + treatment])[0] / norms
    free = null_space(used)
    return contrast @ form.coefficients, free.T @ form.covariance_of(contrast) @ free
