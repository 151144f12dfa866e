"""A spec checked against its data and the limits, with every default filled in."""

from collections.abc import Iterable, Sequence
from itertools import islice

from ivstack.constraints import Pairs, allowed_groups, forbidden_pairs
from ivstack.controls import Control, describe
from ivstack.cost import seconds
from ivstack.sample import Sample
from ivstack.terms import monomials
from ivstack_schemas.learners import Learner, Polynomial
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import ROLES, Spec


def resolve(sample: Sample, spec: Spec, limits: Limits) -> Spec:
    """Refuses all that can be known without fitting anything."""
    columns = describe(sample, spec.controls)
    _check_design(sample, spec, columns, limits)
    forbidden = forbidden_pairs(spec.forbidden_interactions, spec.controls)
    limits.check(
        "max_constraint_groups",
        _count(allowed_groups(spec.controls, forbidden), limits.max_constraint_groups),
        "constraint groups from 'forbidden_interactions'",
        "Each separate set multiplies the groups by its size; merge or drop some sets.",
    )
    widest = frozenset() if spec.checks.unconstrained else forbidden

    def settle(learners: Sequence[Learner]) -> list[Learner]:
        return [_with_degree(learner, columns, widest, limits) for learner in learners]

    spec = spec.model_copy(
        update={
            "folds": spec.folds if sample.folds is None else int(sample.folds.max()) + 1,
            "learners": settle(spec.learners),
            "learners_by_role": {r: settle(spec.learners_for(r)) for r in spec.learners_by_role},
        }
    )
    fits, splits = fold_fits(sample, spec), spec.folds * spec.repetitions
    advice = "Lower 'repetitions' or 'folds', or use fewer or smaller learners."
    limits.check("max_fits", len(fits) * splits, "fits", advice)
    training = sample.size * (1 - 1 / spec.folds)
    hours = splits * sum(seconds(fit, training, columns, widest) for fit in fits) / 3600
    limits.check("max_job_hours", hours, f"hours of work, about {hours:,.3g} on one core", advice)
    return spec


def fold_fits(sample: Sample, spec: Spec) -> list[Learner]:
    """The learner of each fit that one fold needs, at most."""
    instruments = _instruments(sample, spec) + bool(spec.checks.placebo) * len(spec.treatments)
    targets = dict(zip(ROLES, (1, len(spec.treatments), instruments), strict=True))
    fits = [learner for role in ROLES for learner in spec.learners_for(role) * targets[role]]
    return fits * (1 + spec.checks.unconstrained)


def _instruments(sample: Sample, spec: Spec) -> int:
    return sum(max(len(sample.levels.get(name, [])) - 1, 1) for name in spec.instruments)


def _count(items: Iterable[object], limit: int) -> int:
    """The number of items, counting no further than one past `limit`."""
    return sum(1 for _ in islice(items, limit + 1))


def _check_design(sample: Sample, spec: Spec, columns: list[Control], limits: Limits) -> None:
    instruments = _instruments(sample, spec)
    if instruments < len(spec.treatments):
        raise ProblemError(
            f"There are fewer 'instruments' ({instruments}) than 'treatments' "
            f"({len(spec.treatments)}). Each treatment needs an instrument."
        )
    linear = sum(column.linear_terms for column in columns)
    largest = max(sample.levels, key=lambda name: len(sample.levels[name]), default=None)
    advice = "Use fewer."
    if largest:
        advice = f"The largest category, '{largest}', has {len(sample.levels[largest]):,} levels."
    limits.check("max_instruments", instruments, "instruments, counting dummies", advice)
    limits.check("max_linear_terms", linear, "controls, counting dummies", advice)
    if sample.size <= linear + instruments + 1:
        raise ProblemError(
            f"Too few rows: {sample.size} for {linear} controls and {instruments} instruments, "
            f"counting dummies. {advice}"
        )
    placebo = spec.checks.placebo.columns if spec.checks.placebo else []
    if categories := [name for name in placebo if name in sample.levels]:
        raise ProblemError(
            f"'checks.placebo.columns' are summed, so {quoted(categories)} cannot be categorical."
        )


def _with_degree(
    learner: Learner, columns: list[Control], forbidden: Pairs, limits: Limits
) -> Learner:
    if not isinstance(learner, Polynomial):
        return learner
    own = [c for c in columns if learner.sees(c.name)]
    limit = limits.max_polynomial_terms

    def products(degree: int, pairs: Pairs) -> int:
        return _count((term for term in monomials(own, degree, pairs) if len(term) > 1), limit)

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
