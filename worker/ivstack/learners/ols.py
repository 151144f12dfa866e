"""Least squares on the polynomial dictionary."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ivstack.arrays import Vector
from ivstack.learners import Model, Training
from ivstack.moments import Moments, Standardized
from ivstack.terms import Dictionary
from ivstack_schemas.learners import Ols


def fit(training: Training, requests: Sequence[tuple[Ols, Vector]]) -> Iterator[Model]:
    controls = training.controls
    dictionary = Dictionary.of(controls.columns, requests[0][0].degree or 1, training.forbidden)
    targets = [target for _, target in requests]
    problem = Standardized(
        Moments.of(dictionary, controls.values, training.cell, training.weights, targets)
    )
    for at in range(len(targets)):
        coefficients = problem.coefficients(at, problem.ridge(at, penalties=np.zeros(1)))
        yield Model(partial(dictionary.predict, coefficients[:, 0]))
