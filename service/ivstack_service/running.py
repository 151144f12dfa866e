"""One job from the command line: run here or on a service, and written to files."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from ivstack import census
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec
from ivstack_service.client import Client
from ivstack_service.presentation.report import report
from ivstack_service.presentation.tables import TABLES

_BY_SUFFIX = {table.suffix: table for table in TABLES.values()}


@dataclass(frozen=True)
class Files:
    report: Path | None
    tables: list[Path]
    residuals: Path | None

    def check(self, inputs: list[Path]) -> None:
        """Before the job, so that a slip costs neither its time nor a file."""
        for path in self.tables:
            if path.suffix.lower() not in _BY_SUFFIX:
                raise ProblemError(f"--table {path} must end in {', '.join(_BY_SUFFIX)}.")
        taken = [path.resolve() for path in inputs]
        for path in filter(None, [self.report, *self.tables, self.residuals]):
            if path.resolve() in taken:
                raise ProblemError(f"Writing {path} would overwrite another file of this command.")
            if path.is_dir() or not path.parent.is_dir():
                raise ProblemError(f"Cannot write {path}: give a file in a folder that exists.")
            taken.append(path.resolve())

    def write(self, spec: Spec, result: Result) -> None:
        if self.report:
            self.report.write_text(report(spec, result), "utf-8")
        for path in self.tables:
            path.write_text(_BY_SUFFIX[path.suffix.lower()].render(result), "utf-8")


@contextmanager
def _progress_bar() -> Iterator[Callable[..., None]]:
    """On standard error, so that standard output stays clean for pipes."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Fitting", total=None)
        yield lambda done, total, notice=None: bar.update(
            task, completed=done, total=total, description=notice or "Fitting"
        )


def _find(data: str) -> Path:
    if not Path(data).is_file():
        raise ProblemError(f"There is no file '{data}'. Give a data file, or '{census.ID}'.")
    return Path(data)


def run_here(
    limits: Limits, data: str, sheet: str | None, spec: Spec, residuals: Path | None
) -> tuple[Spec, Result]:
    from ivstack.local import run
    from ivstack_service.readers import read_table

    path = census.PATH if data == census.ID else _find(data)
    frame = read_table(path, path.name, limits, sheet)
    with _progress_bar() as progress:
        study = run(frame, spec, limits, progress)
    with path.open("rb") as file:  # The file's hash, as the service gives.
        study.provenance.data_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if residuals and study.residuals is not None:
        study.residuals.to_csv(residuals, index=False)
    return study.spec, study


def run_on_service(
    url: str,
    key: str | None,
    data: str,
    sheet: str | None,
    spec: Spec,
    residuals: Path | None = None,
) -> tuple[Spec, Result]:
    client = Client(url, key)
    stored = data == census.ID or (data.startswith("data_") and not Path(data).exists())
    dataset_id = data if stored else client.upload(_find(data), sheet).id
    with _progress_bar() as progress:
        job = client.run(
            spec.model_copy(update={"dataset_id": dataset_id}),
            lambda job: progress(job.progress.done, job.progress.total, job.notice),
        )
    if job.error:
        raise ProblemError(job.error.detail, job.error.status)
    if job.result is None:
        raise ProblemError(f"Job {job.id} was canceled.", 500)
    if residuals:
        residuals.write_bytes(client.residuals(job))
    return job.spec, job.result
