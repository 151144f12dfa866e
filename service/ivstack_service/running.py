"""One job from the command line: run here or on a service, with a progress bar."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from ivstack import census
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import Reading
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec
from ivstack_service.client import Client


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
        raise ProblemError(
            "not_found", f"There is no file '{data}'. Give a data file, or '{census.ID}'."
        )
    return Path(data)


def run_here(
    limits: Limits, data: str, reading: Reading, spec: Spec, residuals: Path | None
) -> tuple[Spec, Result]:
    from ivstack.data.table import Table
    from ivstack.local import run
    from ivstack_service.readers import read_table

    path = census.PATH if data == census.ID else _find(data)
    table = Table.of(read_table(path, path.name, limits, reading))
    with _progress_bar() as progress:
        study = run(table, spec, progress)
    with path.open("rb") as file:  # The file's hash, as the service gives.
        study.provenance.data_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if residuals and study.residuals is not None:
        study.residuals.to_csv(residuals, index=False)
    return study.spec, study


def run_on_service(
    url: str,
    key: str | None,
    data: str,
    reading: Reading,
    spec: Spec,
    residuals: Path | None = None,
) -> tuple[Spec, Result]:
    client = Client(url, key)
    stored = data == census.ID or (data.startswith("data_") and not Path(data).exists())
    dataset_id = data if stored else client.upload(_find(data), reading).id
    with _progress_bar() as progress:
        job = client.run(
            spec.model_copy(update={"dataset_id": dataset_id}),
            lambda job: progress(job.progress.done, job.progress.total, job.notice),
        )
    if job.error:
        raise ProblemError.of(job.error)
    if job.result is None:
        raise ProblemError("no_result", f"Job {job.id} was canceled.", 500)
    if residuals:
        residuals.write_bytes(client.residuals(job))
    return job.spec, job.result
