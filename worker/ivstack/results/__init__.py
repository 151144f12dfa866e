"""From the outputs of every step to the result."""

from dataclasses import replace

import numpy as np

from ivstack.analyses.subgroups import group_cautions
from ivstack.crossfit.keys import versions
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Choosing, Plan
from ivstack.crossfit.residuals import CrossFit
from ivstack.design import Design
from ivstack.design.scenarios import Scenario
from ivstack.inference.regressions import Regressions
from ivstack.inference.two_stage import two_stage
from ivstack.results.analysis import Analyst
from ivstack.results.cautions import cautions
from ivstack.results.levels import Levels
from ivstack_schemas.result import Check, FixedEffect, LeastSquares, Provenance, Result
from ivstack_schemas.spec import Absorbed


def combine(plan: Plan, outputs: Outputs, data_sha256: str) -> Result:
    design, sample, spec = plan.design, plan.design.sample, plan.design.spec
    posted, *others = design.scenarios
    probes = [outputs.diagnosis(plan.probe(posted, at)) for at in range(len(sample.by_values))]
    levels = Levels(design, probes) if probes else None
    analysts = _analysed(plan, outputs, levels)
    main = analysts[posted].finish()
    checks = [_check(analysts[each], each, each.instrument) for each in others]
    if plan.permuted:
        for each, analyst in _analysed(plan.permuted, outputs, None).items():
            checks.append(_check(analyst, each, "permuted"))
    values = [row.robustness_value for row in main["headline"] or []]
    result = Result(
        **main,
        model=spec.model,
        robustness_value=min((value for value in values if value is not None), default=None),
        ols=_least_squares(design),
        outcome_mean=np.average(sample.values[spec.outcome], weights=sample.weights),
        labels=sample.labels,
        **sample.counts,
        clusters=design.variance.cluster_count,
        clusters_by_column={
            name: codes.max() + 1
            for name, codes in zip(spec.cluster_names, sample.clusters, strict=True)
        },
        fixed_effects=[
            FixedEffect(
                name=str(Absorbed([each.name], list(each.slopes), each.intercept)),
                levels=each.levels,
                reason=each.reason or None,
            )
            for each in sample.fixed_effects
        ],
        confidence_level=spec.confidence_level,
        checks=checks,
        warnings=[],
        provenance=Provenance(data_sha256=data_sha256, versions=versions()),
    )
    result.warnings += cautions(design, result, analysts[posted].missed)
    if levels:
        result.groups = levels.finish(result)
        result.warnings += group_cautions(result.groups, levels.confounded, design.model.source)
    return result


def _analysed(plan: Plan, outputs: Outputs, levels: Levels | None) -> dict[Scenario, Analyst]:
    """Only the job as posted has `levels`."""
    design, analysts = plan.design, dict[Scenario, Analyst]()
    for each in dict.fromkeys(design.scenarios):
        found = outputs.diagnosis(plan.probe(each)), outputs.choice(Choosing(design, each))
        analysts[each] = Analyst(design, each, *found, None if analysts else levels)
    for repetition in range(len(plan.splits)):
        cross_fit = CrossFit(plan, repetition, outputs)
        for scenario, analyst in analysts.items():
            analyst.add(cross_fit.stack(scenario))
    return analysts


def _check(analyst: Analyst, scenario: Scenario, instrument: str) -> Check:
    kind = {"instrument": instrument, "constrained": bool(scenario.forbidden_interactions)}
    return Check(**analyst.finish() | kind)


def _least_squares(design: Design) -> list[LeastSquares]:
    roles, variance = replace(design.scenarios[0].roles, instruments=()), design.linear_variance
    moments = roles.regression({name: each.residuals for name, each in design.targets.items()})
    score = two_stage(Regressions(moments, design.sample.weights, variance))
    found = np.full((len(roles.treatments), 2), np.nan)
    if score and design.screening.determined.keys().isdisjoint(roles.treatments):
        found = np.c_[score.estimates, variance.std_errors(score)]
    return [
        LeastSquares(treatment=name, estimate=estimate, std_error=error)
        for name, (estimate, error) in zip(roles.treatments, found, strict=True)
    ]
