"""The balanced moments of a comparison of two arms.

The rows are weighted by their propensities, and the outcome is regressed on the arm and the basis.
That moves the weights by the least amount that gives both arms the same means of every term. The
arm is also multiplied by the log odds, which gives each arm the population's mean of those. So an
effect that varies with the propensity does not pull the estimate toward where the arms overlap.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from ivstack.balancing.basis import Basis, Fitting, share
from ivstack.inference.variances.leverage import adjust
from ivstack.models.arms.contrast import Contrast
from ivstack.numerics.arrays import Matrix, Vector
from ivstack.thresholds import EXTREME, PULL


def balanced(basis: Basis, stack: Contrast, targets: Matrix, fits: Matrix) -> Contrast:
    """`targets` are the outcome and perhaps the take-up. `fits` are the stack's means of them in
    each arm, (2, targets, rows)."""
    population = stack.arm if stack.treated_only else np.ones(len(stack.arm))
    shares, side = basis.weights * population / (basis.weights @ population), stack.arm - 0.5
    fitting = Fitting(basis, basis.weights * _inverse_propensities(basis, stack))
    odds, roots = logit(np.clip(stack.propensity, EXTREME, 1 - EXTREME)), np.sqrt(fitting.weights)
    odds -= fitting.left(odds[None])[0] / roots  # Their part in the basis has little of the folds.
    varying = np.array([np.ones(len(odds)), (odds - shares @ odds) * (np.ptp(odds) > 1e-6)])
    gaps = fits[1] - fits[0]
    left = fitting.left(np.vstack([side * varying, targets, side * gaps, fits.mean(axis=0)]))
    arms, solver = left[:2], np.asarray(np.linalg.pinv(left[:2].T, rtol=1e-7), float)
    slopes = left[2:] @ solver.T
    # For the targets, the stack's gaps between the arms and its means over both: what the
    # regression leaves, and the effect that it finds in each row.
    errors = np.reshape(left[2:] - slopes @ arms, (3, len(targets), -1))
    effects = np.reshape(slopes @ varying, (3, len(targets), -1))
    effects[1] -= gaps
    means = effects[0] @ shares
    contrast = np.array([means[1], -means[0]]) if len(targets) > 1 else np.ones(1)
    for fit in (1, 2) if basis.is_flexible else ():
        part = share(contrast @ errors[0], contrast @ errors[fit])
        errors[0], effects[0] = errors[0] - part * errors[fit], effects[0] - part * effects[fit]
    (influence,), freedom = adjust(fitting.hat(arms), solver[:1], 1)

    def ratio(signals: Matrix) -> Contrast:
        first = signals[1] if len(signals) > 1 else population
        return replace(
            stack, outcome=signals[0], treatments=first[None], errors=errors[0, 0] / roots
        )

    signals = population * effects[0]
    noise = influence * errors[0] * (basis.weights @ population) / basis.weights
    return replace(ratio(signals), adjusted=ratio(signals + noise), freedom=freedom)


def _inverse_propensities(basis: Basis, stack: Contrast) -> Vector:
    """The propensities are drawn toward the arm's share while the terms are many beside the smaller
    arm. Extreme weights would then add much noise, to remove a bias that the basis removes."""
    smaller, least = min(stack.arm.sum(), np.sum(1 - stack.arm)), max(stack.trim, 1e-12)
    pull = PULL * basis.width / smaller if basis.is_flexible else 0
    overall = np.average(stack.arm, weights=basis.weights)
    m = (np.clip(stack.propensity, least, 1 - least) + pull * overall) / (1 + pull)
    return (m if stack.treated_only else 1) / np.where(stack.arm, m, 1 - m)
