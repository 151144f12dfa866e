"""The estimates unrounded, as a data frame and as CSV."""

import pandas as pd

from ivstack.tables import notes
from ivstack.tables.grid import as_text
from ivstack.tables.numbers import confidence_set
from ivstack_schemas.result import Estimate, FirstStage, Result
from ivstack_schemas.spec import Spec


def to_frame(spec: Spec, result: Result) -> pd.DataFrame:
    """A line for each estimator and treatment: of the job, each check and each subgroup."""
    parts = [(label, result.rows_used, each.estimates) for label, each in result.analyses()]
    if groups := result.groups:
        parts += [(f"{groups.column} = {x.value}", x.rows, x.estimates) for x in groups.levels]
    frame = pd.DataFrame(
        {
            "analysis": label,
            "estimator": row.estimator,
            "treatment": row.treatment,
            "status": row.status,
            "estimate": row.estimate,
            "std_error": row.std_error,
            "p_value": row.p_value,
            "lower": row.confidence_interval.lower,
            "upper": row.confidence_interval.upper,
        }
        | (_first_stage(row.first_stage) if row.first_stage else {})
        | {"poor_fit": row.poor_fit, "robustness_value": row.robustness_value}
        | (row.overlap.model_dump() if row.overlap else {})
        | _from_instruments(row)
        | {"rows": count}
        for label, count, rows in parts
        for row in rows
    )
    return frame.assign(notes=pd.Series([" ".join(notes.everything(spec, result))]))


def _from_instruments(row: Estimate) -> dict[str, object]:
    found: dict[str, object] = {}
    if row.reduced_form and len(slopes := row.reduced_form.coefficients) == 1:
        found = {"reduced_form": slopes[0].estimate, "reduced_form_error": slopes[0].std_error}
    return found | (
        {"anderson_rubin": confidence_set(row.anderson_rubin)} if row.first_stage else {}
    )


def _first_stage(stage: FirstStage) -> dict[str, float | None]:
    """F, and the conditional F of several treatments or the coefficient of a lone instrument."""
    (first, *others), found = stage.coefficients, {"f_statistic": stage.f_statistic}
    if stage.conditional_f_statistic is not None:
        found["conditional_f_statistic"] = stage.conditional_f_statistic
    elif not others:
        found |= {"first_stage": first.estimate, "first_stage_error": first.std_error}
    return found


def csv(spec: Spec, result: Result) -> str:
    frame = to_frame(spec, result)
    for column in ("analysis", "estimator", "treatment"):
        frame[column] = frame[column].map(as_text)
    return frame.to_csv(index=False)
