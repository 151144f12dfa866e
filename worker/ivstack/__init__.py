"""Instrumental-variable estimation by double machine learning."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ivstack.census import census80
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import Spec

if TYPE_CHECKING:
    import pandas as pd

    from ivstack.study import Study

__all__ = ["ProblemError", "Spec", "census80", "estimate"]


def estimate(frame: "pd.DataFrame", spec: Spec | Mapping[str, Any]) -> "Study":
    """Run a job in this process, on every core. Raises `ProblemError` for bad input."""
    # Imported late: the API uses this package without learners.
    from ivstack.data.tidying import tidy_frame
    from ivstack.local import run

    return run(tidy_frame(frame), spec)
