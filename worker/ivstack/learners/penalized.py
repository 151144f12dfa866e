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
from ivstack.learners.polynomial.terms import Dictionary
from ivstack_schemas.learners import ElasticNet, Lasso, Ridge

Penalized = Lasso | Ridge | ElasticNet

PENALTIES = 100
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
    controls, inner = training.controls, training.inner_folds
    dictionary = Dictionary.of(controls.columns, requests[0][0].degree or 1, training.forbidden)
    parts = [
        Gram.of(
            dictionary,
            controls.values,
            training.cell[rows],
            training.weights[rows],
            [target[rows] for _, target in requests],
        )
        for rows in (np.flatnonzero(inner == fold) for fold in range(inner.max() + 1))
    ]
    whole = Standardized(reduce(add, parts))
    learners = [learner for learner, _ in requests]
    grids = [penalties(each, whole, at, len(inner)) for at, each in enumerate(learners)]
    errors = np.zeros((len(requests), PENALTIES))
    for held_out in parts:
        rest = Standardized(reduce(add, (part for part in parts if part is not held_out)))
        for at, learner in enumerate(learners):
            slopes = solve(learner, rest, at, grids[at], SEARCH)
            errors[at] += held_out.error(at, rest.coefficients(at, slopes))
    for at, learner in enumerate(learners):
        path = grids[at][: errors[at].argmin() + 1]
        start = solve(learner, whole, at, path, SEARCH)[:, -1]
        slopes = solve(learner, whole, at, path[-1:], FINAL, start)
        yield Predictor(partial(dictionary.predict, whole.coefficients(at, slopes)[:, 0]))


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
    from sklearn.linear_model import enet_path

    terms = len(problem.varying)
    if isinstance(learner, Ridge):
        return problem.ridge(target, path)
    if terms == 0 or problem.variance(target) < 1e-12:
        return np.zeros((terms, len(path)))
    # Given a Gram matrix, the solver reads only the shape of X and the norm of y.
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
