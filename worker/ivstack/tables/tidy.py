"""The estimates unrounded, as a data frame and as CSV."""

import pandas as pd

from ivstack_schemas.result import FirstStage, Result
from ivstack_schemas.spec import Spec


def to_frame(result: Result) -> pd.DataFrame:
    """A tidy table: a line for each estimator and treatment, of the job and of each check."""
    return pd.DataFrame(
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
        for label, analysis in result.analyses()
        for row in analysis.estimates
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
    frame = to_frame(result)
    for column in ("estimator", "treatment"):  # A spreadsheet would run these as formulas.
        frame[column] = frame[column].str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
    return frame.to_csv(index=False)
