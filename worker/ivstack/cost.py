"""Rough running times, for starting long fits first and for refusing enormous jobs."""

from collections.abc import Sequence
from functools import lru_cache

from ivstack.constraints import Pairs
from ivstack.controls import Control
from ivstack.terms import Dictionary
from ivstack_schemas.learners import Learner, Ols, Polynomial, XGBoost

OVERHEAD = 0.01
PROBE = 0.1
"""The probe sees a sample of the rows, so its time varies little."""


def seconds(learner: Learner, rows: float, columns: Sequence[Control], forbidden: Pairs) -> float:
    """One fit on one core, to within a small factor, if none of the rows repeats."""
    own = tuple(c for c in columns if learner.sees(c.name))
    if isinstance(learner, Polynomial):
        width = _width(own, learner.degree or 1, forbidden)
        search = 0 if isinstance(learner, Ols) else 1e-5 * width**2
        return OVERHEAD + 1e-11 * rows * width**2 + 2e-10 * width**3 + search
    trees = learner.rounds if isinstance(learner, XGBoost) else learner.trees
    nodes = min(2**learner.max_depth, rows)
    return OVERHEAD + trees * (len(own) + 4) * (4e-10 * rows * learner.max_depth + 5e-7 * nodes)


@lru_cache(maxsize=16)
def _width(columns: tuple[Control, ...], degree: int, forbidden: Pairs) -> int:
    return Dictionary.of(columns, degree, forbidden).width
