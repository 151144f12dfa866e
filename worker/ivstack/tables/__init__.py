"""A result for people. `model` lays it out once; users' names stay text in every format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ivstack.tables import latex, markdown, tidy
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec

FormatName = Literal["markdown", "latex", "csv"]


@dataclass(frozen=True)
class Format:
    render: Callable[[Spec, Result], str]
    media_type: str
    suffix: str


FORMATS: dict[FormatName, Format] = {
    "markdown": Format(markdown.render, "text/markdown", ".md"),
    "latex": Format(latex.render, "text/x-tex", ".tex"),
    "csv": Format(tidy.csv, "text/csv", ".csv"),
}
