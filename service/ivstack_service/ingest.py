"""An uploaded file turned into Parquet, within the limits on time and memory."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from pkgutil import iter_modules

from ivstack.data.parquet import write
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ColumnSummary, Reading
from ivstack_service import readers
from ivstack_service.isolation import Apart
from ivstack_worker.settings import Settings

MODULES = [__name__, *(m.name for m in iter_modules(readers.__path__, f"{readers.__name__}."))]

Shape = tuple[int, list[ColumnSummary]]


def convert(
    upload: Path,
    parquet: Path,
    filename: str,
    reading: Reading,
    settings: Settings,
    require_wanted: Callable[[], None],
) -> Shape:
    """Write `parquet`, and return its number of rows and its columns."""

    def watch(seconds: float, used: int) -> None:
        require_wanted()
        advice = "Upload only what the study needs, as Parquet if you can."
        settings.check("max_parse_seconds", seconds, "seconds to read the file", advice, 413)
        settings.check("max_parse_bytes", used, "bytes of memory to read it", advice, 413)

    crash = ProblemError(
        "unreadable_file",
        f"Reading '{filename}' crashed or ran out of memory. It may be damaged: save it again.",
    )
    work = partial(_convert, upload, parquet, filename, reading, settings)
    with closing(Apart(niceness=5)) as process:
        return process.run(work, watch, crash)


def _convert(
    upload: Path, parquet: Path, filename: str, reading: Reading, settings: Settings
) -> Shape:
    tempfile.tempdir = str(upload.parent)  # Which the API removes, even if this is killed.
    columns = readers.read_table(upload, filename, settings, reading)
    write(columns, parquet)
    rows = len(next(iter(columns.values())).values)
    return rows, [column.summary() for column in columns.values()]
