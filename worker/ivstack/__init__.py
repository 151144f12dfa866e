"""Instrumental-variable estimation by double machine learning."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from ivstack.census import census80
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import TableOptions
from ivstack_schemas.spec import Spec
from ivstack_schemas.validation import parse

if TYPE_CHECKING:
    from pandas import DataFrame

    from ivstack.study import Comparison, Study

__all__ = ["ProblemError", "Spec", "census80", "estimate", "table"]

_Spec = Spec | Mapping[str, Any]


@overload
def estimate(frame: "DataFrame", spec: _Spec | None = None, **fields: Any) -> "Study": ...
@overload
def estimate(frame: "DataFrame", spec: Sequence[_Spec], **fields: Any) -> list["Study"]: ...
def estimate(
    frame: "DataFrame", spec: _Spec | Sequence[_Spec] | None = None, **fields: Any
) -> "Study | list[Study]":
    """Run a job, or a list of jobs, on every core. `fields` replace those of each spec.

    Raises `ProblemError` for bad input.
    """
    # Imported late: the API uses this package without learners.
    from ivstack.data.tidying import tidy_frame
    from ivstack.local import run

    def merged(each: Any) -> Spec:
        return parse(Spec, dict(each) | fields if isinstance(each, Spec | Mapping) else each)

    if isinstance(spec, list | tuple):
        return run(tidy_frame(frame), list(map(merged, spec)))
    return run(tidy_frame(frame), [merged({} if spec is None else spec)])[0]


def table(
    studies: Sequence["Study"],
    *,
    stars: bool = False,
    digits: int | None = None,
    titles: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
) -> "Comparison":
    """Studies side by side, a column each. `labels` say what to call the data's columns."""
    from ivstack.study import Comparison, Study
    from ivstack.tables import paper

    options = {"stars": stars, "digits": digits, "titles": titles, "labels": labels or False}
    jobs = [(each.spec, each) for each in ([studies] if isinstance(studies, Study) else studies)]
    return Comparison(paper.sheet(jobs, parse(TableOptions, options)))
