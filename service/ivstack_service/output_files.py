"""The files that a command was asked to write."""

from dataclasses import dataclass
from pathlib import Path

from ivstack.tables import FORMATS
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec
from ivstack_service.report import report

_BY_SUFFIX = {table.suffix: table for table in FORMATS.values()}


@dataclass(frozen=True)
class OutputFiles:
    report: Path | None
    tables: list[Path]
    residuals: Path | None

    def check(self, inputs: list[Path]) -> None:
        """Before the job, so that a slip costs neither its time nor a file."""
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

    def write(self, spec: Spec, result: Result) -> None:
        if self.report:
            self.report.write_text(report(spec, result), "utf-8")
        for path in self.tables:
            path.write_text(_BY_SUFFIX[path.suffix.lower()].render(spec, result), "utf-8")
