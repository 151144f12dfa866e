"""A result as `ivstack.estimate` returns it."""

import pandas as pd
from pydantic import ConfigDict, Field

from ivstack.tables import html, text, tidy
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec


class Study(Result):
    """A result that prints as the command line shows it, and is a table in a notebook."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    spec: Spec = Field(exclude=True)
    """With every default filled in."""
    residuals: pd.DataFrame | None = Field(exclude=True, repr=False)
    """Folds and residuals in the data's row order, if the spec had `keep_residuals`."""

    def to_frame(self) -> pd.DataFrame:
        return tidy.to_frame(self)

    def _repr_html_(self) -> str:
        return html.summary(self.spec, self)

    def __str__(self) -> str:
        return text.render(self)
