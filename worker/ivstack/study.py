"""A result as `ivstack.estimate` returns it."""

from html import escape

import pandas as pd
from pydantic import ConfigDict, Field

from ivstack_schemas.result import Estimate, Result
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
            "f_statistic": row.first_stage.f_statistic,
        }
        | _first_stage(row)
        for label, analysis in result.analyses()
        for row in analysis.estimates
    )


def _first_stage(row: Estimate) -> dict[str, float | None]:
    """The conditional F of several treatments, or the coefficient of a lone instrument."""
    first, *others = row.first_stage.coefficients
    if row.first_stage.conditional_f_statistic is not None:
        return {"conditional_f_statistic": row.first_stage.conditional_f_statistic}
    return {} if others else {"first_stage": first.estimate, "first_stage_error": first.std_error}


class Study(Result):
    """A result that shows as a table in a notebook."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    spec: Spec = Field(exclude=True)
    """With every default filled in."""
    residuals: pd.DataFrame | None = Field(exclude=True, repr=False)
    """Folds and residuals in the data's row order, if the spec had `keep_residuals`."""

    def to_frame(self) -> pd.DataFrame:
        return to_frame(self)

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(index=False, float_format="{:.4g}".format, na_rep="")
        notes = "".join(f"<p>{escape(warning)}</p>" for warning in self.warnings)
        return f"<p><b>{self.verdict.status}</b>: {escape(self.verdict.message)}</p>{table}{notes}"

    def __str__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([f"{self.verdict.status}: {self.verdict.message}", table, *self.warnings])
