"""From the outputs of every step to the result."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ivstack.analyses.subgroups import group_cautions
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Choosing, Plan
from ivstack.crossfit.residuals import CrossFit
from ivstack.design import Design
from ivstack.design.scenarios import Scenario
from ivstack.inference.moments import Moments
from ivstack.results.analysis import Analyst
from ivstack.results.appendix import Appendix, influence_cautions, tested
from ivstack.results.cautions import cautions
from ivstack.results.family import Member, family_cautions, other_outcomes, pretreatment
from ivstack.results.levels import Levels
from ivstack.results.rows import Estimator, Setting, pooled_row
from ivstack_schemas.result import (
    OLS,
    TWFE,
    Check,
    Estimate,
    FixedEffect,
    LeastSquares,
    Provenance,
    Result,
)
from ivstack_schemas.spec import Absorbed


def combine(plan: Plan, outputs: Outputs, provenance: Provenance) -> Result:
    family = plan.design.family
    if family is None:
        return _member(plan, outputs, provenance).result

    def member(own: Plan) -> Member:
        return _member(own, outputs, provenance, own is plan, own.design in family.pretreatment)

    pool = ThreadPoolExecutor(min(cpu_count(), 2), initializer=threadpool_limits, initargs=(1,))
    try:
        job, *others = pool.map(member, [plan, *plan.family])
    finally:
        pool.shutdown(cancel_futures=True)
    result, count = job.result, len(family.outcomes)
    if count:
        result.other_outcomes = other_outcomes(job, others[:count], family)
    result.pretreatment = pretreatment(others[count:], family)
    result.labels = {k: v for each in (job, *others) for k, v in each.result.labels.items()}
    result.warnings += family_cautions(result, plan.design.model.source)
    return result


def _member(
    plan: Plan,
    outputs: Outputs,
    provenance: Provenance,
    is_job: bool = True,
    is_balance: bool = False,
) -> Member:
    """The result of one design. Only that of the job itself gets an appendix."""
    design, sample, spec = plan.design, plan.design.sample, plan.design.spec
    posted, *others = design.scenarios
    appendices, parts, errors, estimates = list[Appendix](), None, np.empty(0), np.empty(0)

    def on_headline(analyst: Analyst, moments: Moments, setting: Setting) -> None:
        nonlocal parts, errors, estimates
        if is_job:
            appendices.append(Appendix(design, moments, setting, analyst.score))
            appendices[0].gap = analyst.gap()
        if (spec.other_outcomes or not is_job) and (score := tested(moments, setting, is_balance)):
            variance = replace(setting.variance, adjusted=moments.freedom is not None)
            parts, errors, estimates = score.parts, variance.std_errors(score), score.estimates

    probes = [outputs.diagnosis(plan.probe(posted, at)) for at in range(len(sample.by_values))]
    levels = Levels(design, probes) if probes else None
    analysts = _analysed(plan, outputs, levels, on_headline)
    main = analysts[posted].finish()
    checks = [_check(analysts[each], each, each.instrument) for each in others]
    if plan.permuted:
        for each, analyst in _analysed(plan.permuted, outputs).items():
            checks.append(_check(analyst, each, "permuted"))
    values = [row.robustness_value for row in main["headline"] or []]
    result = Result(
        **main,
        **(appendices[0].sections(main["headline"]) if appendices else {}),
        model=spec.model,
        robustness_value=min((value for value in values if value is not None), default=None),
        ols=_least_squares(design, main["estimates"]),
        outcome_mean=np.average(sample.values[spec.outcome], weights=sample.weights),
        labels=sample.labels,
        **sample.counts,
        clusters=design.variance.cluster_count,
        clusters_by_column={
            name: codes.max() + 1
            for name, codes in zip(spec.cluster_names, sample.clusters, strict=False)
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
        provenance=provenance,
    )
    result.warnings += cautions(design, result, analysts[posted].missed)
    result.warnings += influence_cautions(result)
    if levels:
        result.groups = levels.finish(result, analysts[posted].is_unsound)
        result.warnings += group_cautions(result.groups, levels.confounded, design.model.source)
    return Member(design, result, parts, errors, estimates)


def _analysed(
    plan: Plan,
    outputs: Outputs,
    levels: Levels | None = None,
    on_headline: Callable[[Analyst, Moments, Setting], None] | None = None,
) -> dict[Scenario, Analyst]:
    """Only the job as posted has `levels` and `on_headline`."""
    design, analysts = plan.design, dict[Scenario, Analyst]()
    for each in dict.fromkeys(design.scenarios):
        found = outputs.diagnosis(plan.probe(each)), outputs.choice(Choosing(design, each))
        analysts[each] = Analyst(
            design, each, *found, *((None, None) if analysts else (levels, on_headline))
        )
    for repetition in range(len(plan.splits)):
        cross_fit = CrossFit(plan, repetition, outputs)
        for scenario, analyst in analysts.items():
            analyst.add(cross_fit.stack(scenario))
    return analysts


def _check(analyst: Analyst, scenario: Scenario, instrument: str) -> Check:
    kind = {"instrument": instrument, "constrained": bool(scenario.forbidden_interactions)}
    return Check(**analyst.finish() | kind)


def _least_squares(design: Design, rows: list[Estimate]) -> list[LeastSquares]:
    if not design.model.is_regression:
        return [LeastSquares(**dict(row)) for row in rows if row.estimator == TWFE]
    roles, level = replace(design.scenarios[0].roles, instruments=()), design.spec.confidence_level
    estimator = Estimator(OLS, (), ())
    setting = Setting(design.sample.weights, design.linear_variance, level, None)
    findings = [estimator.undefined() for _ in roles.treatments]
    if design.screening.determined.keys().isdisjoint(roles.treatments):
        findings = estimator.solve(design.linear_moments(roles), setting)[1]
    named = zip(findings, roles.treatments, strict=True)
    rows = [
        pooled_row([each | {"estimator": OLS, "treatment": name}], level) for each, name in named
    ]
    return [LeastSquares(**dict(row)) for row in rows]
