"""Compressed files, unpacked within the limit on size."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pyarrow as pa

from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError


def _open_only_member(path: Path) -> Any:
    archive = ZipFile(path)
    members = [
        name for name in archive.namelist() if not (name.endswith("/") or "__MACOSX" in name)
    ]
    if len(members) != 1:
        raise ProblemError(
            "unreadable_file",
            f"The archive holds {len(members)} files. Upload the data file alone.",
        )
    return archive.open(members[0])


_CODECS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZh", bz2.open),
    ".xz": (b"\xfd7zXZ", lzma.open),
    ".zst": (b"\x28\xb5\x2f\xfd", lambda path: pa.input_stream(path, compression="zstd")),
    ".zip": (b"PK\3\4", _open_only_member),
}
SUFFIXES = tuple(_CODECS)


def decompress(path: Path, suffix: str, target: Path, limits: Limits) -> Path:
    """`path` itself if it is not compressed, else `target`."""
    with path.open("rb") as file:
        head = file.read(8)
    found = next((name for name, (magic, _) in _CODECS.items() if head.startswith(magic)), None)
    if head and suffix in _CODECS and found != suffix:
        raise ProblemError(
            "unreadable_file",
            f"The file's name ends in {suffix}, but it is not compressed that way. Correct the "
            "name.",
        )
    if found is None or (found == ".zip" and suffix != ".zip"):  # A workbook is a zip file too.
        return path
    size, lines, text = 0, 0, True
    with _CODECS[found][1](path) as packed, target.open("wb") as unpacked:
        while chunk := packed.read(2**22):
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
            text = text and b"\0" not in chunk
            limits.check_decompressed(size)
            limits.check_shape(rows=lines // 2 if text else 0)  # Half may be blank.
            unpacked.write(chunk)
    return target
