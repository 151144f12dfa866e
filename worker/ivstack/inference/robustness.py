"""The robustness value of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022).

A confounder that explains the share r of the outcome's residual variance σ², and the share r of
the true representer's variance, can move a weighted mean of the outcome by up to r/√(1 − r)·σ·a,
where a² is the mean square of the representer in use. The value is the r that moves it to zero.
"""

import numpy as np

from ivstack.arrays import Vector
from ivstack.inference.overlap import Weighting
from ivstack.inference.reduced_form import ReducedForm


def of_regression(form: ReducedForm, influence: Vector) -> float:
    """Of the outcome's regression on the instruments, in the direction that an estimate uses."""
    errors = form.targets[0] - form.coefficients[0] @ form.instruments
    return _value(influence @ form.targets[0], (errors @ errors) * (influence @ influence))


def of_arms(signal: Vector, weighting: Weighting, weights: Vector) -> float:
    effect, variance, plain, contrast = np.average(
        [signal, weighting.errors**2, weighting.representer**2, weighting.contrast], 1, weights
    )
    debiased = 2 * contrast - plain  # Errors in the propensity move it only at second order.
    return _value(effect, variance * (debiased if debiased > 0 else plain))


def _value(effect: float, scale_squared: float) -> float:
    return float(2 / (1 + np.sqrt(1 + 4 * scale_squared / effect**2))) if effect else 0.0
