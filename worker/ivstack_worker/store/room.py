"""Whether there is room for more, in Redis and on its disk. `lua/room.lua` has the rule."""

from typing import Any

from ivstack_schemas.problem import ProblemError
from ivstack_worker.faults import disk_full, disk_room
from ivstack_worker.store.connection import Connection

_LIMIT = "IVSTACK_MAX_REDIS_BYTES, or three quarters of Redis's maxmemory"


class Room:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._settings = connection, connection.settings

    @property
    def limits(self) -> tuple[int, float, int | str]:
        """As the script takes them: that of the whole, a key's share of it, and any set quota."""
        settings = self._settings
        share = 1 / max(len(set(settings.api_keys)), 1)
        return int(settings.max_redis_bytes), share, int(settings.max_key_bytes or 0) or ""

    def memory(self) -> tuple[int, int]:
        """The bytes in use, and the most that ivstack will use."""
        return self._connection.run("memory", self.limits[0])

    def require(self, owner: str, size: int) -> None:
        self.require_disk(size)
        refuse(self._connection.run("room", owner, size, *self.limits))

    def require_disk(self, size: int) -> None:
        """Redis frees its disk only by writing a new copy of all that it holds."""
        if disk_room(self._settings.data_dir) < self.memory()[0] + 2 * size:
            raise disk_full()


def refuse(answer: Any) -> None:
    """Raises the script's reason for storing nothing, if it gave one."""
    match answer:
        case [b"too large", size, _, most]:
            raise ProblemError(
                "limit_exceeded",
                f"This job needs about {size:,} bytes in Redis, and the limit is {most:,} "
                f"({_LIMIT}). Use fewer rows, learners or 'repetitions'.",
            )
        case [b"over quota", size, used, most]:
            raise ProblemError(
                "storage_full",
                f"This key has no room for {size:,} more bytes: it uses {used:,} of its {most:,} "
                "(IVSTACK_MAX_KEY_BYTES). Delete data sets or jobs.",
                507,
            )
        case [b"no room", size, used, most]:
            raise ProblemError(
                "storage_full",
                f"Redis has no room for {size:,} more bytes beside what unfinished jobs need: "
                f"{used:,} of {most:,} are in use ({_LIMIT}). Delete data sets or jobs, or raise "
                "the limit.",
                507,
            )
        case [b"lost"]:
            raise ProblemError("unavailable", "Redis dropped the upload. Send it again.", 503)
