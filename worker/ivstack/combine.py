"""Step three: from the outputs of every step to the result."""

import numpy as np

from ivstack.analysis import Analyst
from ivstack.cautions import cautions
from ivstack.fingerprint import versions
from ivstack.plan import Outputs, Plan
from ivstack.residuals import CrossFit
from ivstack_schemas.result import STACKING, Check, Provenance, Result


def combine(plan: Plan, outputs: Outputs, data_sha256: str) -> Result:
    sample = plan.sample
    analysts = {variant: Analyst(plan, variant, outputs) for variant in {plan.main, *plan.checks}}
    absorbed: set[str] = set()
    for repetition in range(plan.spec.repetitions):
        cross_fit = CrossFit(plan, repetition, outputs)
        absorbed.update(cross_fit.absorbed)
        for variant, analyst in analysts.items():
            analyst.add({name: cross_fit.target(variant, r, name) for r, name in analyst.columns})
    analyses = {variant: analyst.finish() for variant, analyst in analysts.items()}
    main, analyst = analyses[plan.main], analysts[plan.main]
    checks = [Check(**dict(analyses[variant]), **vars(variant)) for variant in plan.checks]
    missed = 1 - analyst.diagnosis.ratio / max(float(np.median(analyst.ratios[STACKING])), 1e-12)
    stack = [row for row in main.estimates if row.estimator == STACKING]
    return Result(
        **dict(main),
        headline=None if main.verdict.status == "collapsed" else stack,
        rows_used=sample.size,
        rows_dropped=sample.rows_in_data - sample.rows_outside_subset - sample.size,
        rows_dropped_by_column=sample.dropped_by_column,
        rows_outside_subset=sample.rows_outside_subset,
        clusters=None if sample.clusters is None else sample.clusters.max() + 1,
        confidence_level=plan.spec.confidence_level,
        checks=checks,
        warnings=list(cautions(plan, main, checks, sorted(absorbed), missed)),
        provenance=Provenance(data_sha256=data_sha256, versions=versions()),
    )
