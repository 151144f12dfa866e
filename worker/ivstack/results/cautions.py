"""Warnings about a result that its verdict does not cover."""

from collections.abc import Iterator

from ivstack.design import Design
from ivstack.inference import UNITS_PER_INSTRUMENT
from ivstack_schemas.problem import quoted
from ivstack_schemas.result import STACKING, Analysis, Check

FEW_CLUSTERS = 30


def cautions(design: Design, main: Analysis, checks: list[Check], missed: float) -> Iterator[str]:
    """`missed` is the share of the stack's instrument residual that the probe explained."""
    sample = design.sample
    yield from sample.notes
    yield from design.baseline.notes
    for effect in (effect for effect in sample.effects if effect.whole and effect.reason):
        yield (
            f"'{effect.name}' was absorbed as a fixed effect with {effect.levels:,} levels, "
            f"because {effect.reason}."
        )
    if rare := [effect for effect in sample.effects if not effect.whole]:
        names = quoted(name for effect in rare for name in effect.controls)
        yield (f"Some levels of {names} were absorbed as fixed effects, because {rare[0].reason}.")
    if sample.clusters and (count := design.covariance.units) < FEW_CLUSTERS:
        yield f"With only {count} clusters, the standard errors may be too small."
    if main.verdict.status == "collapsed":
        return
    if any(row.poor_fit for row in main.estimates if row.estimator == STACKING):
        yield "The learners fit poorly, so the headline may be biased. Add a more flexible learner."
    elif missed > 0.7:
        yield (
            "The learners leave much of the instrument that the controls can explain, which can "
            "bias the estimate. Add a more flexible learner."
        )
    stack = next(row for row in main.estimates if row.estimator == STACKING)
    if stack.anderson_rubin == []:
        yield "The Anderson-Rubin set is empty: no one effect agrees with all the instruments."
    test = stack.overidentification
    if test is None and len(stack.first_stage.coefficients) > len(design.spec.treatments):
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
