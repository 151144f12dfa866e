"""The logistic form of a linear learner: Newton's method, each step of which is the learner's own
weighted least squares. Its predictions are log odds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ivstack.learners import polynomial
from ivstack.learners.base import Predictor, Training
from ivstack.learners.polynomial.search import Search
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import Vector, renumber, sums

Fit = Callable[[Training, Sequence[tuple[Any, Vector]]], Iterator[Predictor]]
Step = Callable[[Training, Vector], Predictor]

ROUGH, PRECISE = (1e-2, 8), (1e-12, 30)
"""The mean squared change in the log odds that ends the steps, and their greatest number. What a
step leaves is about the square of what it changed."""

LEAST_CURVATURE = 1e-4
"""This floor leaves a finite solution as it is. Where there is none, it slows the divergence."""

GROUPS = 20
"""The most inner folds that a spec may ask for."""


def unpenalized(
    fit: Fit, training: Training, requests: Sequence[tuple[Any, Vector]]
) -> Iterator[Predictor]:
    for learner, target in requests:
        start = np.zeros(training.controls.size)
        yield _newton(partial(_step, fit, learner), *_condensed(training, target), start, *PRECISE)


def penalized(
    fit: Fit, training: Training, requests: Sequence[tuple[Any, Vector]]
) -> Iterator[Predictor]:
    """The first step starts from a linear logit and chooses the penalty, which the others keep."""
    for learner, target in requests:
        start = training.once(("pilot", id(target)), partial(_pilot, training, target))
        yield _newton(partial(_step, fit, learner), *start, *ROUGH)


def base_margin(training: Training, target: Vector) -> Vector:
    """The log odds of all the rows, for each cell."""
    return np.full(training.controls.size, logit(np.average(target, weights=training.weights)))


def linearized(training: Training, target: Vector, margin: Vector) -> tuple[Training, Vector]:
    """The least-squares problem that matches the logistic loss near the cells' log odds."""
    margin = margin[training.cell]
    p = expit(margin)
    curvature = np.maximum(p * (1 - p), LEAST_CURVATURE)
    problem = replace(training, weights=training.weights * curvature)
    return problem, margin + (target - p) / curvature


def loss(weights: Vector, ones: Vector, margin: Vector) -> float:
    """The logistic loss. `weights` is each cell's weight, and `ones` that of its rows with 1."""
    return float(weights @ np.logaddexp(0, margin) - ones @ margin)


def _step(fit: Fit, learner: Any, training: Training, response: Vector) -> Predictor:
    return next(fit(training, [(learner, response)]))


def _newton(
    step: Step, training: Training, target: Vector, margin: Vector, tolerance: float, most: int
) -> Predictor:
    training, tried = replace(training, penalties={}), []
    loss_at = partial(loss, training.points.weights, training.points.totals(target))
    for _ in range(most):
        problem, response = linearized(training, target, margin)
        predictor = step(problem, response)
        fitted = predictor.predict(training.controls.values)
        tried.append((loss_at(fitted), replace(predictor, fitted=fitted)))
        change = fitted - margin
        if np.average(change**2, weights=problem.points.weights) < tolerance:
            return tried[-1][1]
        # Halve a step that overshoots. A penalty may rightly raise the loss a little.
        ceiling = 1.01 * loss_at(margin)
        shares = (0.5**halvings for halvings in range(4))
        share = next((s for s in shares if loss_at(margin + s * change) < ceiling), 1 / 16)
        margin = margin + change * share
    return min(tried, key=lambda each: each[0])[1]


def _pilot(training: Training, target: Vector) -> tuple[Training, Vector, Vector]:
    """The condensed rows, and the log odds of a linear ridge logit, which exists on any data."""
    training, target = _condensed(training, target)
    dictionary = Dictionary.of(training.controls.columns)

    def step(problem: Training, response: Vector) -> Predictor:
        coefficients = Search(problem, dictionary, [response], 5).best_ridge(0, 20)[0]
        return next(polynomial.predictors(dictionary, [coefficients]))

    pilot = _newton(step, training, target, base_margin(training, target), *ROUGH)
    return training, target, np.asarray(pilot.fitted)


def _condensed(training: Training, target: Vector) -> tuple[Training, Vector]:
    """The same problem with one row for each cell, value and inner fold, if that is far fewer."""
    if 8 * training.controls.size > len(target):
        return training, target
    shape = training.controls.size, GROUPS, 2
    keys = training.cell, training.inner_folds(GROUPS), target.astype(np.intp)
    used, row = renumber(np.ravel_multi_index(keys, shape))
    cell, fold, value = np.unravel_index(used, shape)
    weights = sums(row, training.weights)
    return replace(training, cell=cell, weights=weights, units=fold), value.astype(float)
