"""The first stage, and whether it is strong enough for the usual interval."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import chndtrix

from ivstack.inference.regressions import Regressions
from ivstack.numerics.arrays import Matrix, Vector
from ivstack.thresholds import LEVEL, TOLERATED_BIAS


class Strength(NamedTuple):
    f_statistic: float
    conditional_f_statistic: float
    critical_value: float

    @property
    def least_f(self) -> float:
        return np.fmin(self.f_statistic, self.conditional_f_statistic)

    def eased(self, leave_out: "Strength") -> "Strength":
        """For an estimate whose one instrument is a leave-out fit of these many. It is strong if
        that one is, whose F grows as the square of what their F has above one."""
        if not (self.least_f > 1 and leave_out.least_f > 0):
            return self
        needed = 1 + (self.least_f - 1) * np.sqrt(leave_out.critical_value / leave_out.least_f)
        return self._replace(critical_value=min(self.critical_value, needed))


def strength(form: Regressions, treatment: Vector, covariance: Matrix) -> Strength:
    """`treatment` is the contrast that picks it out, and `covariance` that of its first stage.

    F is the effective F of Montiel Olea and Pflueger, which is the robust F for one instrument.
    """
    slopes, conditional, covariances = treatment @ form.coefficients, np.nan, [covariance]
    if len(form.targets) > 2:
        left, given = _given_the_others(form, int(treatment.argmax()))
        conditional, covariances = left @ left / np.trace(given), [covariance, given]
    critical = max(map(critical_value, covariances))
    return Strength(slopes @ slopes / np.trace(covariance), conditional, critical)


def critical_value(covariance: Matrix) -> float:
    """The effective F that rejects, at the 5% level, a bias over a tenth of its worst case.

    This is the simplified test of Montiel Olea and Pflueger (2013), for the `covariance` of the
    coefficients of orthonormal instruments. It is 23.1 for one, and falls with more.
    """
    shares, x = np.linalg.eigvalsh(covariance / np.trace(covariance)), 1 / TOLERATED_BIAS
    freedom = (1 + 2 * x) / (shares @ shares + 2 * x * shares[-1])
    return chndtrix(1 - LEVEL, freedom, x * freedom) / freedom


def _given_the_others(form: Regressions, treatment: int) -> tuple[Vector, Matrix]:
    """For Sanderson and Windmeijer's F, in the effective F's robust form: the first stage of what
    a 2SLS fit on the other treatments leaves of this one, and its covariance over the directions
    of the instruments that those treatments do not use."""
    others = [at for at in range(1, len(form.targets)) if at != treatment]
    norms = np.linalg.norm(form.coefficients[others], axis=1)
    used = form.coefficients[others] / norms[:, None]
    contrast = np.eye(len(form.targets))[treatment]
    contrast[others] = -np.linalg.lstsq(used.T, form.coefficients[treatment])[0] / norms
    free = null_space(used)
    return contrast @ form.coefficients, free.T @ form.covariance_of(contrast) @ free
