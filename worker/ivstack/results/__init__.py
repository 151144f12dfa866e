"""From the outputs of every step to the result."""

import numpy as np

from ivstack.crossfit.keys import versions
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Plan
from ivstack.crossfit.residuals import CrossFit
from ivstack.results.analysis import Analyst
from ivstack.results.arms import compliers
from ivstack.results.cautions import cautions
from ivstack_schemas.result import STACKING, Check, FixedEffect, Provenance, Result


def combine(plan: Plan, outputs: Outputs, data_sha256: str) -> Result:
    design, sample = plan.design, plan.design.sample
    analysts = {
        scenario: Analyst(design, scenario, outputs.diagnosis(plan.probe(scenario)))
        for scenario in dict.fromkeys(design.scenarios)
    }
    for repetition in range(design.spec.repetitions):
        cross_fit = CrossFit(plan, repetition, outputs)
        for scenario, analyst in analysts.items():
            analyst.add(cross_fit.stack(scenario))
    posted, *others = design.scenarios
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
    return Result(
        **dict(main),
        model=design.spec.model,
        headline=headline or None,
        robustness_value=min(
            (row.robustness_value for row in headline if row.robustness_value is not None),
            default=None,
        ),
        compliers=stage and compliers(design, stage, analyst.take_up),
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
        warnings=list(cautions(design, main, checks, missed)),
        provenance=Provenance(data_sha256=data_sha256, versions=versions()),
    )
