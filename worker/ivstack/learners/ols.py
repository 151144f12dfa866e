"""Least squares on the polynomial dictionary."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ivstack.arrays import Vector
from ivstack.learners import polynomial
from ivstack.learners.base import Predictor, Training
from ivstack.learners.polynomial.least_squares import LeastSquares
from ivstack_schemas.learners import Ols

with_defaults = polynomial.with_degree
seconds = polynomial.gram_seconds
batch = polynomial.by_degree


def fit(training: Training, requests: Sequence[tuple[Ols, Vector]]) -> Iterator[Predictor]:
    expansion = polynomial.expand(training, requests[0][0])
    targets = [training.points.absorb(target) for _, target in requests]
    for coefficients in LeastSquares(expansion).coefficients(targets):
        # Nearly collinear terms have huge coefficients, which cancel.
        rounding = 1e-10 + 1e-14 * np.abs(coefficients).sum()
        yield Predictor(partial(expansion.dictionary.predict, coefficients), rounding=rounding)
