"""Least squares on the polynomial dictionary."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ivstack.arrays import Vector
from ivstack.learners import polynomial
from ivstack.learners.base import Predictor, Training
from ivstack.learners.polynomial.gram import Gram, Standardized
from ivstack.learners.polynomial.terms import Dictionary
from ivstack_schemas.learners import Ols

with_defaults = polynomial.with_degree
seconds = polynomial.gram_seconds
batch = polynomial.by_degree


def fit(training: Training, requests: Sequence[tuple[Ols, Vector]]) -> Iterator[Predictor]:
    controls = training.controls
    dictionary = Dictionary.of(controls.columns, requests[0][0].degree or 1, training.forbidden)
    targets = [target for _, target in requests]
    problem = Standardized(
        Gram.of(dictionary, controls.values, training.cell, training.weights, targets)
    )
    for at in range(len(targets)):
        coefficients = problem.coefficients(at, problem.ridge(at, penalties=np.zeros(1)))
        yield Predictor(partial(dictionary.predict, coefficients[:, 0]))
