"""A progress bar, in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def progress_bar(jobs: int) -> Iterator[Callable[..., None]]:
    """On standard error, so that standard output stays clean for pipes."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    seen = console.is_terminal or console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not seen) as bar:
        task = bar.add_task("Fitting", total=jobs)
        yield lambda done, notice=None: bar.update(
            task, completed=done, description=notice or "Fitting"
        )
