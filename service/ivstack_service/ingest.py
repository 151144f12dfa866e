"""An uploaded file turned into Parquet, in a process of its own with capped memory and time.

Parsing then cannot stall the API, and a reader that crashes takes nothing with it.
"""

import multiprocessing
import os
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import iter_modules

import psutil

from ivstack.data.parquet import write
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ColumnSummary, Reading
from ivstack_service import readers
from ivstack_service.readers import read_table
from ivstack_worker.settings import Settings

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [__name__, *(m.name for m in iter_modules(readers.__path__, f"{readers.__name__}."))]
)


def warm_up() -> None:
    """Start the process that parsers are forked from."""
    process = _PROCESSES.Process(target=os.getpid)
    process.start()
    process.join()


def convert(
    upload: Path, parquet: Path, filename: str, reading: Reading, settings: Settings
) -> tuple[int, list[ColumnSummary]]:
    """Write `parquet`, and return its number of rows and its columns."""
    answers, sender = _PROCESSES.Pipe(duplex=False)
    arguments = (sender, upload, parquet, filename, reading, settings)
    process = _PROCESSES.Process(target=_convert, args=arguments, daemon=True)
    process.start()
    sender.close()
    started, advice = time.monotonic(), "Upload only what the study needs, as Parquet if you can."
    try:
        while not answers.poll(0.05):
            seconds = time.monotonic() - started
            settings.check("max_parse_seconds", seconds, "seconds to read the file", advice, 413)
            with suppress(psutil.NoSuchProcess):
                used = psutil.Process(process.pid).memory_info().rss
                settings.check("max_parse_bytes", used, "bytes of memory to read it", advice, 413)
        answer = answers.recv()
    except EOFError:
        raise ProblemError(
            "unreadable_file",
            f"Reading '{filename}' crashed or ran out of memory. It may be damaged: save it again.",
        ) from None
    finally:
        process.kill()
        process.join()
        answers.close()
    if isinstance(answer, ProblemError):
        raise answer
    return answer


def _convert(
    sender: Connection,
    upload: Path,
    parquet: Path,
    filename: str,
    reading: Reading,
    settings: Settings,
) -> None:
    os.nice(5)
    tempfile.tempdir = str(upload.parent)  # Which the API removes, even if this is killed.
    try:
        columns = read_table(upload, filename, settings, reading)
        write(columns, parquet)
        rows = len(next(iter(columns.values())).values)
        sender.send((rows, [column.summary() for column in columns.values()]))
    except ProblemError as error:
        sender.send(error)
    except Exception:  # Unhandled, its message would be printed, and it may quote data.
        sender.close()
