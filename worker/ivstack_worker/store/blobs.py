"""Files in Redis hashes, in chunks small enough that no command keeps Redis busy."""

import io
from collections.abc import Iterator
from typing import IO, Any

from ivstack_schemas.problem import ProblemError

CHUNK = 2**20


def fields(name: str, file: IO[bytes]) -> Iterator[tuple[str, bytes | int]]:
    """The hash fields that hold `file`. Its size comes last, and marks it whole."""
    size = 0
    while chunk := file.read(CHUNK):
        yield f"{name}:{size // CHUNK}", chunk
        size += len(chunk)
    yield f"{name}:size", size


class Blob(io.RawIOBase):
    """A stored file that fetches only what is read, such as some columns of a Parquet file."""

    def __init__(self, redis: Any, key: str, name: str) -> None:
        self._redis, self._key, self._name = redis, key, name
        self._size, self._position = int(self._field("size")), 0
        self._chunk = -1, b""

    def _field(self, part: object) -> bytes:
        value = self._redis.hget(self._key, f"{self._name}:{part}")
        if value is None:
            raise ProblemError("not_found", "The stored data were deleted while in use.", 404)
        return value

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < end:
            number, start = divmod(self._position, CHUNK)
            if self._chunk[0] != number:
                self._chunk = number, self._field(number)
            parts.append(self._chunk[1][start : start + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)
