"""Results for people. `job` and `paper` lay them out in `layout`, and the other modules render
that. Users' names stay text in every format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ivstack.tables import grid, html, job, latex, markdown, tidy
from ivstack.tables.layout import Sheet
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec

FormatName = Literal["markdown", "latex", "csv", "html"]


@dataclass(frozen=True)
class Export:
    render: Callable[[Sheet], str]
    media_type: str
    suffix: str

    def of_job(self, spec: Spec, result: Result) -> str:
        """One job's CSV is tidy, with a line for each estimate."""
        is_csv = self.suffix == ".csv"
        return tidy.csv(spec, result) if is_csv else self.render(job.sheet(spec, result))


FORMATS: dict[FormatName, Export] = {
    "markdown": Export(markdown.render, "text/markdown", ".md"),
    "latex": Export(latex.render, "text/x-tex", ".tex"),
    "csv": Export(grid.render, "text/csv", ".csv"),
    "html": Export(html.render, "text/html", ".html"),
}
