"""Lasso, ridge and elastic net on the polynomial dictionary."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ivstack.data.cells import Control
from ivstack.learners import logistic, polynomial
from ivstack.learners.base import Predictor, Training
from ivstack.learners.constraints import Pairs
from ivstack.learners.polynomial.gram import Standardized
from ivstack.learners.polynomial.search import Search
from ivstack.numerics.arrays import Matrix, Vector
from ivstack_schemas.learners import ElasticNet, Penalized, Ridge

# While searching, descent has scikit-learn's default tolerance and starts from the last penalty's
# fit. Near-collinear terms can make it stop short at the smallest penalties; cross-validation
# judges those fits as they are. The chosen penalty is then solved precisely.
SEARCH = {"tol": 1e-4, "max_iter": 100}
FINAL = {"tol": 1e-8, "max_iter": 10_000}

with_defaults = polynomial.with_degree
batch = polynomial.by_dictionary
reach = polynomial.reach


def seconds(learner: Penalized, rows: float, columns: Sequence[Control], forbidden: Pairs) -> float:
    width = polynomial.width(tuple(columns), learner.degree or 1, forbidden)
    search = 1e-8 * learner.inner_folds * learner.penalties * width**2
    return polynomial.gram_seconds(learner, rows, columns, forbidden) + search


def fit(training: Training, requests: Sequence[tuple[Penalized, Vector]]) -> Iterator[Predictor]:
    dictionary = polynomial.dictionary_of(training, requests[0][0])
    targets = {id(target): target for _, target in requests}
    search = Search(training, dictionary, list(targets.values()), requests[0][0].inner_folds)
    found = []
    for learner, target in requests:
        at = list(targets).index(id(target))
        if isinstance(learner, Ridge):
            found.append(search.best_ridge(at, learner.penalties)[0])
        else:
            found.append(_best_sparse(learner, search, at, len(target)))
    return polynomial.predictors(dictionary, found)


fit_logit = partial(logistic.penalized, fit)


def _best_sparse(learner: Penalized, search: Search, target: int, rows: int) -> Vector:
    whole, terms = search.whole, len(search.whole.varying)
    l1_ratio = learner.l1_ratio if isinstance(learner, ElasticNet) else 1.0
    largest = np.abs(whole.covariances(target)).max(initial=1e-12) / l1_ratio
    # As in glmnet, the path ends early when there are terms enough to fit every row.
    path = largest * np.geomspace(1, 1e-4 if rows > terms else 1e-2, learner.penalties)
    roughly = partial(descend, l1_ratio, SEARCH)
    # With few terms, a call to the solver costs more than the penalties that it might save.
    path = search.choose(roughly, target, path, 500 // (terms + 1))[0]
    start = roughly(whole, target, path, None)[:, -1]
    slopes = descend(l1_ratio, FINAL, whole, target, path[-1:], start)
    return whole.coefficients(target, slopes)[:, 0]


def descend(
    l1_ratio: float,
    precision: dict[str, float],
    problem: Standardized,
    target: int,
    path: Vector,
    start: Vector | None,
) -> Matrix:
    """Standardised slopes, (terms, penalties), for the falling penalties in `path`."""
    from sklearn import config_context
    from sklearn.linear_model import enet_path

    terms = len(problem.varying)
    if terms == 0 or problem.variance(target) < 1e-12:
        return np.zeros((terms, len(path)))
    # Given a Gram matrix, the solver reads only the shape of X and the norm of y.
    with config_context(skip_parameter_validation=True):
        return enet_path(
            np.zeros((1, terms), order="F"),
            np.sqrt([problem.variance(target)]),
            l1_ratio=l1_ratio,
            alphas=path,
            precompute=problem.correlations,
            Xy=problem.covariances(target),
            coef_init=start,
            check_input=False,
            do_screening=False,
            **precision,
        )[1]
