"""The files that a command was asked to write."""

from dataclasses import dataclass
from pathlib import Path

from ivstack.report import report
from ivstack.tables import FORMATS
from ivstack.tables.layout import Sheet
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec

_BY_SUFFIX = {table.suffix: table for table in FORMATS.values()}


@dataclass(frozen=True)
class OutputFiles:
    report: Path | None
    tables: list[Path]
    residuals: Path | None

    def check(self, inputs: list[Path], jobs: int = 1) -> None:
        """Before the job, so that a slip costs neither its time nor a file."""
        if jobs > 1 and (self.report or self.residuals):
            raise ProblemError(
                "bad_output_path", "--report and --residuals take one spec at a time."
            )
        for path in self.tables:
            if path.suffix.lower() not in _BY_SUFFIX:
                raise ProblemError(
                    "bad_output_path", f"--table {path} must end in {', '.join(_BY_SUFFIX)}."
                )
        taken = [path.resolve() for path in inputs]
        for path in filter(None, [self.report, *self.tables, self.residuals]):
            if path.resolve() in taken:
                raise ProblemError(
                    "bad_output_path",
                    f"Writing {path} would overwrite another file of this command.",
                )
            if path.is_dir() or not path.parent.is_dir():
                raise ProblemError(
                    "bad_output_path", f"Cannot write {path}: give a file in a folder that exists."
                )
            taken.append(path.resolve())

    def write(self, spec: Spec, result: Result, sheet: Sheet | None = None) -> None:
        """The tables are the job's own, unless there is a `sheet`."""
        if self.report:
            self.report.write_text(report(spec, result), "utf-8")
        for path in self.tables:
            table = _BY_SUFFIX[path.suffix.lower()]
            path.write_text(table.render(sheet) if sheet else table.of_job(spec, result), "utf-8")
