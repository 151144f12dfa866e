"""From the outputs of every step to the result."""

import numpy as np

from ivstack.crossfit.keys import versions
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Plan
from ivstack.crossfit.residuals import CrossFit
from ivstack.design import Design
from ivstack.inference.reduced_form import ReducedForm
from ivstack.inference.two_stage import is_defined, two_stage
from ivstack.models import plr
from ivstack.results.analysis import Analyst
from ivstack.results.arms import compliers
from ivstack.results.cautions import cautions
from ivstack.results.groups import Subgroups
from ivstack_schemas.result import STACKING, Check, FixedEffect, LeastSquares, Provenance, Result


def combine(plan: Plan, outputs: Outputs, data_sha256: str) -> Result:
    design, sample = plan.design, plan.design.sample
    posted, *others = design.scenarios
    groups = None
    if sample.groups:
        groups = Subgroups(design, lambda at: outputs.diagnosis(plan.probe(posted, at)))
    analysts = {
        each: Analyst(
            design, each, outputs.diagnosis(plan.probe(each)), groups if each == posted else None
        )
        for each in dict.fromkeys(design.scenarios)
    }
    for repetition in range(design.spec.repetitions):
        cross_fit = CrossFit(plan, repetition, outputs)
        for scenario, analyst in analysts.items():
            analyst.add(cross_fit.stack(scenario))
    main, analyst = analysts[posted].finish(), analysts[posted]
    checks = [
        Check(
            **dict(analysts[scenario].finish()),
            instrument=scenario.instrument,
            constrained=bool(scenario.forbidden_interactions),
        )
        for scenario in others
    ]
    left = float(np.median(analyst.ratios.get(STACKING, analyst.diagnosis.ratio)))
    missed = 1 - analyst.diagnosis.ratio / max(left, 1e-12)
    stack = [row for row in main.estimates if row.estimator == STACKING]
    headline = [] if main.verdict.status == "collapsed" else stack
    stage = headline[0].first_stage if headline and design.arms else None
    warnings, by_level = list(cautions(design, main, checks, missed)), None
    if groups:
        warnings += groups.cautions(by_level := groups.finish(main))
    return Result(
        **dict(main),
        model=design.spec.model,
        headline=headline or None,
        robustness_value=min(
            (row.robustness_value for row in headline if row.robustness_value is not None),
            default=None,
        ),
        compliers=stage and compliers(design, stage, analyst.take_up),
        ols=_least_squares(design),
        groups=by_level,
        outcome_mean=np.average(sample.values[design.spec.outcome], weights=sample.weights),
        labels=sample.labels,
        rows_used=sample.size,
        rows_dropped=sample.rows_in_data
        - sample.rows_outside_subset
        - sample.rows_singleton
        - sample.size,
        rows_dropped_by_column=sample.dropped_by_column,
        rows_outside_subset=sample.rows_outside_subset,
        rows_singleton=sample.rows_singleton,
        clusters=design.covariance.units if sample.clusters else None,
        clusters_by_column={
            name: codes.max() + 1
            for name, codes in zip(design.spec.cluster_names, sample.clusters, strict=True)
        },
        fixed_effects=[
            FixedEffect(name=effect.name, levels=effect.levels, reason=effect.reason or None)
            for effect in sample.effects
        ],
        confidence_level=design.spec.confidence_level,
        checks=checks,
        warnings=warnings,
        provenance=Provenance(data_sha256=data_sha256, versions=versions()),
    )


def _least_squares(design: Design) -> list[LeastSquares]:
    roles, left = design.scenarios[0].roles, {n: y.residuals for n, y in design.targets.items()}
    form = ReducedForm(
        plr.moments(roles, {}, left), design.sample.weights, design.linear_covariance
    )
    defined = is_defined(form) and design.baseline.determined.keys().isdisjoint(roles.treatments)
    estimates, errors = (
        two_stage(form)[:2] if defined else np.full((2, len(roles.treatments)), np.nan)
    )
    return [
        LeastSquares(treatment=name, estimate=estimate, std_error=error)
        for name, estimate, error in zip(roles.treatments, estimates, errors, strict=True)
    ]
