"""The balanced moments of a comparison of two arms.

The rows are weighted by their propensities, and the outcome is regressed on the arm and the basis.
That moves the weights by the least amount that gives both arms the same means of every term. The
arm is also multiplied by the log odds, which gives each arm the population's mean of those. So an
effect that varies with the propensity does not pull the estimate toward where the arms overlap.
"""

from dataclasses import replace

import numpy as np

from ivstack.balancing.basis import Basis, Fitting, share
from ivstack.inference.variances.leverage import adjust
from ivstack.models.arms.contrast import Contrast, clipped
from ivstack.numerics.arrays import Matrix, Vector
from ivstack.thresholds import DRIFT_STEPS, EXTREME, PULL, ROWS_PER_DRIFT, THIN


def balanced(basis: Basis, stack: Contrast, targets: Matrix, fits: Matrix) -> Contrast:
    """`targets` are the outcome and perhaps the take-up. `fits` are the stack's means of them in
    each arm, (2, targets, rows)."""
    population = stack.arms[1] if stack.treated_only else np.ones(len(basis.weights))
    shares, side = basis.weights * population / (basis.weights @ population), stack.arms[1] - 0.5
    fitting = replace(basis, weights=basis.weights * _inverse_propensities(basis, stack)).fitting
    least = np.minimum(EXTREME, stack.arms.mean(axis=1, keepdims=True) / THIN) + 1e-12
    m, roots = np.clip(stack.propensities, least, 1 - least[::-1]), np.sqrt(fitting.weights)
    odds = np.log([m[1] / m[0]] if stack.arms.any(axis=0).all() else m)
    odds -= fitting.left(odds) / roots  # Their part in the basis has little of the folds.
    odds = (odds - (odds @ shares)[:, None]) * (np.ptp(odds, axis=1, keepdims=True) > 1e-6)
    varying = np.vstack([np.ones(len(side)), odds])
    gaps = fits[1] - fits[0]
    left = fitting.left(np.vstack([side * varying, targets, side * gaps, fits.mean(axis=0)]))
    arms, left = np.split(left, [len(varying)])
    solver = _solver(arms)
    if plain := _drifting(fitting.basis, stack):
        for _ in range(DRIFT_STEPS):
            varying = np.vstack([varying, _drift(plain, solver[0] * roots * side, shares)])
            solver = _solver(arms := np.vstack([arms, fitting.left(side * varying[-1:])]))
    slopes = left @ solver.T
    # For the targets, the stack's gaps between the arms and its means over both: what the
    # regression leaves, and the effect that it finds in each row.
    errors = np.reshape(left - slopes @ arms, (3, len(targets), -1))
    effects = np.reshape(slopes @ varying, (3, len(targets), -1))
    effects[1] -= gaps
    means = effects[0] @ shares
    contrast = np.array([means[1], -means[0]]) if len(targets) > 1 else np.ones(1)
    for fit in (2,) if plain else (1, 2) if basis.is_flexible else ():
        part = share(contrast @ errors[0], contrast @ errors[fit])
        errors[0], effects[0] = errors[0] - part * errors[fit], effects[0] - part * effects[fit]
    (influence,), freedom = adjust(fitting.hat(arms), solver[:1], 1)

    def ratio(signals: Matrix) -> Contrast:
        first = signals[1] if len(signals) > 1 else population
        own = replace(stack, errors=errors[0, 0] / roots, leaning=solver[0] * roots / basis.weights)
        return replace(own, outcome=signals[0], treatments=first[None])

    signals = population * effects[0]
    noise = influence * errors[0] * (basis.weights @ population) / basis.weights
    return replace(ratio(signals), adjusted=ratio(signals + noise), freedom=freedom)


def _solver(regressors: Matrix) -> Matrix:
    return np.asarray(np.linalg.pinv(regressors.T, rtol=1e-7), float)


def _drifting(basis: Basis, stack: Contrast) -> Fitting | None:
    """A fit on the terms along which the weights may leave the population, if that needs mending.

    No learner sees slopes by level. The stack's log odds then miss where the arms overlap, and its
    gaps between the arms are confounded. So the arm is multiplied by sums of these terms instead.
    """
    if not any(effect.slopes for effect in basis.fixed_effects):
        return None
    found = basis.terms.products[: len(basis.terms.products) - basis.padding]
    plain = replace(basis, terms=basis.terms.with_products(found), fixed_effects=(), padding=0)
    return plain.fitting if stack.arms.sum(axis=1).min() >= ROWS_PER_DRIFT * plain.width else None


def _drift(plain: Fitting, counted: Vector, shares: Vector) -> Vector:
    """The sum of terms that best follows how far the rows are `counted` beyond their `shares`."""
    excess = (counted - shares) / plain.weights
    fit = excess - plain.left(excess[None])[0] / np.sqrt(plain.weights)
    fit -= fit @ shares
    return fit / (np.sqrt(fit**2 @ shares) + 1e-300)


def pulled(propensities: Matrix, shares: Matrix, terms: int, smaller: float) -> Matrix:
    """They are drawn toward the arms' `shares` while the terms are many beside the rows of the
    `smaller` arm. Extreme weights would then add much noise, to remove a bias that the basis
    removes."""
    pull = PULL * terms / max(smaller, 1)
    return (propensities + pull * shares) / (1 + pull)


def _inverse_propensities(basis: Basis, stack: Contrast) -> Vector:
    shares = stack.strata_shares
    if shares is None:
        shares = np.average(stack.arms, 1, basis.weights, keepdims=True)
    m = clipped(stack.propensities, stack.trim, stack.treated_only)
    m = pulled(m, shares, basis.width if basis.is_flexible else 0, stack.arms.sum(axis=1).min())
    weights = (m[1] if stack.treated_only else 1) * np.sum(stack.arms / m, axis=0)
    return np.where(stack.arms.any(axis=0), weights, 1e-12)  # Other arms' rows only get a fit.
