"""Least squares on the polynomial dictionary."""

from collections.abc import Iterator, Sequence
from functools import partial

from ivstack.learners import logistic, polynomial
from ivstack.learners.base import Predictor, Training
from ivstack.learners.polynomial.least_squares import Projection
from ivstack.numerics.arrays import Vector
from ivstack_schemas.learners import Ols

with_defaults = polynomial.with_degree
seconds = polynomial.gram_seconds
batch = polynomial.by_dictionary
reach = polynomial.reach


def fit(training: Training, requests: Sequence[tuple[Ols, Vector]]) -> Iterator[Predictor]:
    dictionary = polynomial.dictionary_of(training, requests[0][0])
    problem = Projection(dictionary, training.controls, training.points)
    targets = [training.points.absorb(target) for _, target in requests]
    return polynomial.predictors(dictionary, list(problem.coefficients(targets)))


fit_logit = partial(logistic.unpenalized, fit)
