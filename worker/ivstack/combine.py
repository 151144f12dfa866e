"""Step three: from the outputs of every step to the result."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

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


def residual_frames(plan: Plan, outputs: Outputs) -> Iterator[pd.DataFrame]:
    """For each repetition, a line for every row of the data, empty where it was not used."""
    sample = plan.sample
    for repetition in range(plan.spec.repetitions):
        cross_fit = CrossFit(plan, repetition, outputs)
        columns = {"fold": pd.array(cross_fit.folds + 1, dtype="Int64")} | {
            f"residual:{estimator}:{name}": residual
            for role, name in plan.columns(plan.main)
            for estimator, residual in cross_fit.target(plan.main, role, name).residuals.items()
        }
        frame = pd.DataFrame(columns, index=sample.rows).reindex(range(sample.rows_in_data))
        frame.insert(0, "row", frame.index + 1)
        frame.insert(1, "repetition", repetition + 1)
        yield frame
