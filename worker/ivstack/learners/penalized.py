"""Lasso, ridge and elastic net on the polynomial dictionary, cross-validated from Gram matrices.

One Gram matrix per inner fold serves every learner, target and penalty.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from ivstack.arrays import Matrix, Vector
from ivstack.data.cells import Control
from ivstack.learners import polynomial
from ivstack.learners.base import Predictor, Training
from ivstack.learners.constraints import Pairs
from ivstack.learners.polynomial.gram import Gram, Standardized
from ivstack_schemas.learners import ElasticNet, Lasso, Ridge

Penalized = Lasso | Ridge | ElasticNet

PENALTIES = 100
PATIENCE, RISE = 10, 1e-3
"""The search ends this many penalties past the least error, once it has risen by this share."""
# While searching, descent has scikit-learn's default tolerance and starts from the last penalty's
# fit. Near-collinear terms can make it stop short at the smallest penalties; cross-validation
# judges those fits as they are. The chosen penalty is then solved precisely.
SEARCH = {"tol": 1e-4, "max_iter": 100}
FINAL = {"tol": 1e-8, "max_iter": 10_000}

with_defaults = polynomial.with_degree
batch = polynomial.by_degree


def seconds(learner: Penalized, rows: float, columns: Sequence[Control], forbidden: Pairs) -> float:
    search = 1e-5 * polynomial.width(tuple(columns), learner.degree or 1, forbidden) ** 2
    return polynomial.gram_seconds(learner, rows, columns, forbidden) + search


def fit(training: Training, requests: Sequence[tuple[Penalized, Vector]]) -> Iterator[Predictor]:
    expansion, inner = polynomial.expand(training, requests[0][0]), training.inner_folds
    dictionary = expansion.dictionary
    targets = [training.points.absorb(target) for _, target in requests]
    folds = range(inner.max() + 1)
    parts = [Gram.of(expansion, np.flatnonzero(inner == fold), targets) for fold in folds]
    whole = Standardized(reduce(add, parts))
    inner_fits = [
        (Standardized(reduce(add, (part for part in parts if part is not held_out))), held_out)
        for held_out in parts
    ]
    for at, (learner, _) in enumerate(requests):
        path = penalties(learner, whole, at, len(inner))
        path = path[: _errors(learner, inner_fits, at, path).argmin() + 1]
        start = solve(learner, whole, at, path, SEARCH)[:, -1]
        slopes = solve(learner, whole, at, path[-1:], FINAL, start)
        yield Predictor(partial(dictionary.predict, whole.coefficients(at, slopes)[:, 0]))


def _errors(
    learner: Penalized, inner_fits: list[tuple[Standardized, Gram]], target: int, path: Vector
) -> Vector:
    """The cross-validated error down `path`, until it has clearly turned.

    The inner folds go down together, since the smallest penalties cost the most by far.
    """
    # With few terms, a call to the solver costs more than the penalties that it might save.
    stride = max(PATIENCE, 1000 // len(inner_fits[0][1].terms))
    errors, stride = np.empty(0), len(path) if isinstance(learner, Ridge) else stride
    starts: list[Vector | None] = [None] * len(inner_fits)
    while len(errors) < len(path) and not _has_turned(errors):
        stretch = path[len(errors) : len(errors) + stride]
        found = np.zeros(len(stretch))
        for fold, (problem, held_out) in enumerate(inner_fits):
            slopes = solve(learner, problem, target, stretch, SEARCH, starts[fold])
            starts[fold] = slopes[:, -1].copy()
            found += held_out.error(target, problem.coefficients(target, slopes))
        errors = np.r_[errors, found]
    return errors


def _has_turned(errors: Vector) -> bool:
    past = len(errors) > PATIENCE and errors.argmin() < len(errors) - PATIENCE
    return bool(past and errors[-1] > errors.min() * (1 + RISE))


def _l1_ratio(learner: Lasso | ElasticNet) -> float:
    return learner.l1_ratio if isinstance(learner, ElasticNet) else 1.0


def penalties(learner: Penalized, problem: Standardized, target: int, rows: int) -> Vector:
    """From a penalty that leaves only the mean down to almost none."""
    if isinstance(learner, Ridge):
        return np.geomspace(1e4, 1e-8, PENALTIES)
    largest = np.abs(problem.covariances(target)).max(initial=1e-12) / _l1_ratio(learner)
    # As in glmnet, the path ends early when there are terms enough to fit every row.
    return largest * np.geomspace(1, 1e-4 if rows > len(problem.varying) else 1e-2, PENALTIES)


def solve(
    learner: Penalized,
    problem: Standardized,
    target: int,
    path: Vector,
    precision: dict[str, float],
    start: Vector | None = None,
) -> Matrix:
    """Standardised slopes, (terms, penalties), for the falling penalties in `path`."""
    from sklearn import config_context
    from sklearn.linear_model import enet_path

    terms = len(problem.varying)
    if isinstance(learner, Ridge):
        return problem.ridge(target, path)
    if terms == 0 or problem.variance(target) < 1e-12:
        return np.zeros((terms, len(path)))
    # Given a Gram matrix, the solver reads only the shape of X and the norm of y.
    with config_context(skip_parameter_validation=True):
        return enet_path(
            np.zeros((1, terms), order="F"),
            np.sqrt([problem.variance(target)]),
            l1_ratio=_l1_ratio(learner),
            alphas=path,
            precompute=problem.correlations,
            Xy=problem.covariances(target),
            coef_init=start,
            check_input=False,
            do_screening=False,
            **precision,
        )[1]
