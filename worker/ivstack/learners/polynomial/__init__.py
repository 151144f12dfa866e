"""What the learners on a polynomial dictionary share: its degree, its cost and its algebra."""

from collections.abc import Sequence
from functools import lru_cache

from ivstack.data.cells import Control
from ivstack.learners.base import Training
from ivstack.learners.constraints import Pairs
from ivstack.learners.polynomial.expansion import Expansion
from ivstack.learners.polynomial.terms import Dictionary, monomials
from ivstack_schemas.learners import Polynomial
from ivstack_schemas.limits import Limits, count_up_to


def with_degree(
    learner: Polynomial, columns: Sequence[Control], forbidden: Pairs, limits: Limits
) -> Polynomial:
    limit = limits.max_polynomial_terms

    def products(degree: int, pairs: Pairs) -> int:
        return count_up_to((t for t in monomials(columns, degree, pairs) if len(t) > 1), limit)

    if learner.degree is None:
        # Counted without constraints, so that adding a check or a constraint keeps the degree.
        degree = next(d for d in (3, 2, 1) if products(d, frozenset()) <= limit)
        return learner.model_copy(update={"degree": degree})
    limits.check(
        "max_polynomial_terms",
        products(learner.degree, forbidden),
        f"polynomial terms in learner '{learner.name}' at 'degree' {learner.degree}",
        "Lower the degree, leave it out, or give the learner fewer 'controls'.",
    )
    return learner


def expand(training: Training, learner: Polynomial) -> Expansion:
    dictionary = Dictionary.of(training.controls.columns, learner.degree or 1, training.forbidden)
    return Expansion(dictionary, training.controls, training.points)


def by_degree(learner: Polynomial) -> int | None:
    """Fits on one dictionary share its Gram matrices."""
    return learner.degree


def gram_seconds(
    learner: Polynomial, rows: float, columns: Sequence[Control], forbidden: Pairs
) -> float:
    """To build the Gram matrix and decompose it."""
    terms = width(tuple(columns), learner.degree or 1, forbidden)
    return 1e-11 * rows * terms**2 + 2e-10 * terms**3


@lru_cache(maxsize=16)
def width(columns: tuple[Control, ...], degree: int, forbidden: Pairs) -> int:
    return Dictionary.of(columns, degree, forbidden).width
