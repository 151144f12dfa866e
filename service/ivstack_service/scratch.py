"""Folders for uploads while they are read. Whatever ends the API, none is left for good."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import psutil

_PREFIX = "ivstack-upload-"


def upload_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=f"{_PREFIX}{os.getpid()}-")


def remove_leftovers() -> None:
    """Of processes that are gone. In a container, an earlier one may have had this one's id."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*-*"):
        pid = folder.name.removeprefix(_PREFIX).partition("-")[0]
        if pid.isdecimal() and (int(pid) == os.getpid() or not psutil.pid_exists(int(pid))):
            shutil.rmtree(folder, ignore_errors=True)
