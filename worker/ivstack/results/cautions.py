"""Warnings about a result that its verdict does not cover."""

from collections.abc import Iterator

from ivstack.design import Design
from ivstack.inference import UNITS_PER_INSTRUMENT
from ivstack_schemas.problem import quoted
from ivstack_schemas.result import STACKING, Analysis, Check

FEW_CLUSTERS = 30


def cautions(design: Design, main: Analysis, checks: list[Check], missed: float) -> Iterator[str]:
    """`missed` is the share of the stack's residual of the instrument, or else of the treatment,
    that the probe explained."""
    sample = design.sample
    yield from dict.fromkeys(sample.notes)
    yield from design.baseline.notes
    for effect in (effect for effect in sample.effects if effect.whole and effect.reason):
        yield (
            f"'{effect.name}' was absorbed as a fixed effect with {effect.levels:,} levels, "
            f"because {effect.reason}."
        )
    if rare := [effect for effect in sample.effects if not effect.whole]:
        names = quoted(name for effect in rare for name in effect.controls)
        yield (f"Some levels of {names} were absorbed as fixed effects, because {rare[0].reason}.")
    roles = design.scenarios[0].roles
    for name in roles.judges:
        yield (
            f"The {len(sample.levels[name]):,} levels of '{name}' entered as a leniency: the "
            "treatment's mean among other rows of the same level."
        )
    for name, left in design.known_residuals(roles).items():
        nuisance = design.model.nuisances(roles)[name]
        if arm := nuisance.train_on:
            value = design.targets[nuisance.target].values[0] - left[0]
            kind = "Non-compliance is one-sided: every" if nuisance.role == "treatment" else "Every"
            yield (
                f"{kind} row with '{arm.column}' = {arm.value} has '{nuisance.target}' = "
                f"{value:g}, so that mean was not fitted."
            )
    if sample.clusters and (count := design.covariance.units) < FEW_CLUSTERS:
        yield f"With only {count} clusters, the standard errors may be too small."
    if main.verdict.status == "collapsed":
        return
    if any(row.poor_fit for row in main.estimates if row.estimator == STACKING):
        yield "The learners fit poorly, so the headline may be biased. Add a more flexible learner."
    elif missed > 0.7:
        yield (
            f"The learners leave much of the {design.spec.traits.source} that the controls can "
            "explain, which can bias the estimate. Add a more flexible learner."
        )
    stack = next(row for row in main.estimates if row.estimator == STACKING)
    if stack.overlap and (clipped := stack.overlap.clipped):
        trim = design.spec.trim
        yield f"The propensities of {clipped:,} rows were clipped to [{trim:g}, {1 - trim:g}]."
    if stack.anderson_rubin == []:
        yield "The Anderson-Rubin set is empty: no one effect agrees with all the instruments."
    test, stage = stack.overidentification, stack.first_stage
    if test is None and stage and len(stage.coefficients) > len(design.spec.treatments):
        yield (
            "There is no over-identification test: it holds its size only with strong instruments "
            f"and {UNITS_PER_INSTRUMENT} {'clusters' if sample.clusters else 'rows'} for each."
        )
    if test and test.p_value is not None and test.p_value < 0.05:
        yield (
            f"The over-identification test rejects (p = {test.p_value:.2g}): the instruments "
            "disagree, so one is invalid or the effect varies."
        )
    if any(c.instrument == "placebo" and c.verdict.status == "identified" for c in checks):
        yield "The placebo seems to predict the treatment: the learners may miss part of a control."
