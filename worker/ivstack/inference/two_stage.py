"""Two-stage least squares with robust errors, and Hansen's J test."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc

from ivstack.arrays import Matrix, Vector, whitener
from ivstack.inference.reduced_form import ReducedForm


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        return chdtrc(self.degrees_of_freedom, self.statistic)


def is_defined(form: ReducedForm) -> bool:
    """Whether the instruments move each treatment separately, by more than rounding."""
    first = form.coefficients[1:]
    norms = np.linalg.norm(form.targets[1:], axis=1)
    return whitener(first @ first.T, 1e-5 * norms).shape[1] == len(first) <= first.shape[1]


def two_stage(form: ReducedForm) -> tuple[Vector, Vector, Matrix]:
    """The treatments' estimates, their standard errors, and the weight of each row in them."""
    outcome, first = form.coefficients[0], form.coefficients[1:]
    norms = np.linalg.norm(first, axis=1)[:, None]
    solver = np.linalg.pinv((first / norms).T) / norms
    estimates, influence = solver @ outcome, np.dot(solver, form.instruments)
    variances = form.dependence.of_estimates(influence, form.errors(estimates), len(first))
    variances = variances + (solver @ form.echo(np.r_[1, -estimates])) ** 2
    return estimates, np.sqrt(np.maximum(variances, 0)), influence


def hansen_j(form: ReducedForm, estimates: Vector) -> ChiSquare | None:
    """The efficient GMM objective at its minimum, weighted by the 2SLS residuals."""
    outcome, first = form.coefficients[0], form.coefficients[1:]
    if (spare := len(outcome) - len(first)) == 0:
        return None
    weighting = whitener(form.dependence.meat(form.instruments * form.errors(estimates)))
    if weighting.shape[1] < len(outcome):
        return None
    first = first / np.linalg.norm(first, axis=1)[:, None]
    return ChiSquare(
        float(np.sum((outcome @ weighting @ null_space(first @ weighting)) ** 2)), spare
    )
