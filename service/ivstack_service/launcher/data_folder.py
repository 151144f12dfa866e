"""The folder in which our own Redis saves: locked, private, whole, and with space in hand."""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from ivstack_schemas.problem import ProblemError
from ivstack_worker.faults import spare_bytes
from ivstack_worker.logs import log

LOG = "appendonly.aof"


def lock_folder(folder: Path) -> IO[str]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = (folder / "lock").open("w")
    for _ in range(10):  # The processes of a service that was just killed may still be exiting.
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.1)
    raise ProblemError(
        "cannot_start",
        f"Another `ivstack serve` is already using {folder}. Stop it, or give another --data-dir.",
    )


def make_ready(folder: Path) -> None:
    """Before Redis starts. The folder may hold the user's other files, so it keeps its mode."""
    logs, lone = folder / "appendonlydir", folder / LOG
    for unfinished in folder.glob("temp-rewriteaof-*.aof"):  # They may hold deleted data.
        unfinished.unlink()
    for path in filter(Path.exists, [logs, lone, folder / "lock"]):
        path.chmod(0o700 if path.is_dir() else 0o600)
    cut = [_cut_zeros(path, folder) for path in [lone, *logs.glob("*.incr.aof")] if path.exists()]
    # Redis mends only the last of its files, so that must wait for a start with none cut.
    if lone.exists() and not any(cut) and (manifest := logs / f"{LOG}.manifest").exists():
        _adopt(lone, manifest)


def _cut_zeros(path: Path, folder: Path) -> bool:
    """A power cut can leave zeros in place of the last writes, which were never confirmed. Redis
    itself drops a command that is merely cut short."""
    with path.open("r+b") as file:
        size = end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(end - 2**20, 0))
            end = start + len(file.read(end - start).rstrip(b"\0"))
            if end > start:
                break
        if end < size:
            copy = folder / f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
            copy.touch(0o600)
            shutil.copyfile(path, copy)
            file.truncate(end)
            log.warning(
                "repaired the append-only file: cut the zeros from its end, and kept a copy, "
                "which you should delete once all is well",
                bytes=size - end,
                copy=str(copy),
            )
    return end < size


def _adopt(lone: Path, manifest: Path) -> None:
    """A Redis before 7 cannot see a later one's files, and starts one of its own, which the later
    one would ignore. Their jobs and data sets have different ids, so both can be replayed."""
    lines = manifest.read_text().splitlines()
    if not all(manifest.with_name(line.split()[1]).exists() for line in lines):
        return  # Redis was stopped while it moved this very file, and will go on.
    number = 1 + max(int(line.split()[3]) for line in lines)
    name = f"{LOG}.{number}.incr.aof"
    shutil.copy(lone, manifest.with_name(name))
    draft = manifest.with_name("manifest.draft")
    draft.write_text("\n".join([*lines, f"file {name} seq {number} type i", ""]))
    os.sync()
    draft.replace(manifest)
    lone.unlink()
    log.warning("took in what an older Redis had stored in this folder")


def keep_spare(folder: Path) -> None:
    """Redis stops when it cannot write, and then nothing could be deleted. So a file holds some
    space, which is given up when the disk fills."""
    spare, size, free = folder / "spare", spare_bytes(folder), shutil.disk_usage(folder).free
    if free < size / 4:
        spare.unlink(missing_ok=True)
    elif free > 4 * size and not spare.exists():
        with suppress(OSError):
            spare.touch(0o600)
            spare.write_bytes(os.urandom(size))  # Zeros would take no space on some disks.
