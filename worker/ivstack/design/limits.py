"""A job's size, checked against the limits, and the defaults that depend on it."""

from collections.abc import Sequence
from typing import cast

from ivstack.data.cells import Control, describe
from ivstack.data.effects import coefficients
from ivstack.data.leniency import needs_leniency
from ivstack.data.sample import Sample
from ivstack.design.scenarios import list_scenarios, name_placebos
from ivstack.design.stack import with_learners
from ivstack.learners import KINDS
from ivstack.learners.constraints import Pairs, allowed_groups, forbidden_pairs
from ivstack.models import MODELS
from ivstack_schemas.learners import Learner
from ivstack_schemas.limits import Limits, count_up_to
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec

OVERHEAD = 0.01
"""The seconds that any fit takes."""


def within_limits(sample: Sample, spec: Spec, limits: Limits) -> Spec:
    """`spec` with every default filled in."""
    columns = describe(sample, spec.controls)
    _check_design(sample, spec, columns, limits)
    learned = _instruments_as_features(sample, spec)
    spec = with_learners(spec, columns + learned, sample.size)
    forbidden = forbidden_pairs(spec.forbidden_interactions, spec.controls)
    limits.check(
        "max_constraint_groups",
        count_up_to(allowed_groups(spec.controls, forbidden), limits.max_constraint_groups),
        "constraint groups from 'forbidden_interactions'",
        "Each separate set multiplies the groups by its size; merge or drop some sets.",
    )
    widest = frozenset() if spec.checks.unconstrained else forbidden

    def settle(learners: Sequence[Learner]) -> list[Learner]:
        return [
            KINDS[each.kind].with_defaults(
                each, sample.size, _seen(each, columns) + learned, widest, limits
            )
            for each in learners
        ]

    spec = spec.model_copy(
        update={
            "folds": spec.folds if sample.folds is None else int(sample.folds.max()) + 1,
            "learners": settle(cast(list[Learner], spec.learners)),
            "learners_by_role": {r: settle(spec.learners_for(r)) for r in spec.learners_by_role},
        }
    )
    fits, splits = fold_fits(sample, spec), spec.folds * spec.repetitions
    splits *= 1 if sample.crossed is None else spec.folds
    advice = "Lower 'repetitions' or 'folds', or use fewer or smaller learners."
    limits.check("max_fits", len(fits) * splits, "fits", advice)
    training = sample.size * (1 - 1 / spec.folds)
    fitting = splits * sum(seconds(fit, training, columns + learned, widest) for fit in fits)
    hours = (fitting + _inference_seconds(sample, spec)) / 3600
    limits.check("max_job_hours", hours, f"hours of work, about {hours:,.3g} on one core", advice)
    return spec


def _instruments_as_features(sample: Sample, spec: Spec) -> list[Control]:
    names = spec.instruments if spec.traits.learns_instrument else []
    return describe(sample, [name for name in names if not needs_leniency(sample, name)])


def _instrument_terms(sample: Sample, spec: Spec) -> int:
    return sum(
        len(spec.treatments)
        if spec.traits.learns_instrument and needs_leniency(sample, name)
        else max(len(sample.levels.get(name, [])) - 1, 1)
        for name in spec.instruments
    )


def fold_fits(sample: Sample, spec: Spec) -> list[Learner]:
    """The learner of each fit that one fold needs, at most."""
    instruments = list(sample.dummies(spec.instruments))
    scenarios = list_scenarios(spec, sample, instruments, name_placebos(spec, instruments))
    needed = {
        (scenario.forbidden_interactions, nuisance)
        for scenario in scenarios
        for nuisance in MODELS[spec.model].nuisances(scenario.roles).values()
    }
    return [learner for _, nuisance in needed for learner in spec.learners_for(nuisance.role)]


def seconds(learner: Learner, rows: float, columns: Sequence[Control], forbidden: Pairs) -> float:
    """Roughly, of one fit on one core."""
    return OVERHEAD + KINDS[learner.kind].seconds(learner, rows, _seen(learner, columns), forbidden)


def _inference_seconds(sample: Sample, spec: Spec) -> float:
    """Roughly, of the covariances and the Anderson-Rubin sets of every row of the result."""
    treatments = len(spec.treatments)
    scores = (1 + treatments) * max(_instrument_terms(sample, spec), treatments)
    search = (treatments > 1) * treatments * 500 * (1e-4 + 1e-9 * scores**2)
    search *= 1 + (len(sample.groups.values) if sample.groups else 0)
    estimators = (2 + len(spec.learners)) * spec.repetitions * (1 + spec.checks.unconstrained)
    return estimators * (search + sample.size * scores * (1e-8 + 3e-11 * scores))


def _seen(learner: Learner, columns: Sequence[Control]) -> list[Control]:
    return [column for column in columns if learner.sees(column.name)]


def _check_design(sample: Sample, spec: Spec, columns: list[Control], limits: Limits) -> None:
    instruments = _instrument_terms(sample, spec)
    if spec.instruments and instruments < len(spec.treatments):
        raise ProblemError(
            "too_few_instruments",
            f"There are fewer 'instruments' ({instruments}) than 'treatments' "
            f"({len(spec.treatments)}). Each treatment needs an instrument.",
        )
    linear = sum(column.linear_terms for column in columns)
    largest = max(
        (n for n in sample.levels if n not in sample.absorbed),
        key=lambda name: len(sample.levels[name]),
        default=None,
    )
    advice = "Use fewer."
    if largest:
        advice = f"The largest category, '{largest}', has {len(sample.levels[largest]):,} levels."
    other = " The model 'flexible_iv' takes any number of levels." * (largest in spec.instruments)
    limits.check("max_instruments", instruments, "instruments, counting dummies", advice + other)
    limits.check("max_linear_terms", linear, "controls, counting dummies", advice)
    effects = coefficients(sample.effects, clusters=[])
    if sample.size <= linear + instruments + effects:
        levels = f", {effects} fixed effects" if sample.effects else ""
        raise ProblemError(
            "too_few_rows",
            f"Too few rows: {sample.size} for {linear} controls{levels} and {instruments} "
            f"instruments, counting dummies. {advice}",
        )
    placebo = spec.checks.placebo.columns if spec.checks.placebo else []
    if categories := [name for name in placebo if name in sample.levels]:
        raise ProblemError(
            "invalid_request",
            f"'checks.placebo.columns' are summed, so {quoted(categories)} cannot be categorical.",
        )
