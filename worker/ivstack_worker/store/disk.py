"""Redis's file: ridding it of deleted data, and pausing jobs while its disk is full."""

import time

from ivstack_worker.faults import disk_room, spare_bytes
from ivstack_worker.store.connection import Connection, key

PAUSE = 20
"""The least seconds between two rewrites of the file."""


class Disk:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._redis = connection, connection.redis
        self._folder, self._next = connection.settings.data_dir, 0.0
        self._rewriting: tuple[bytes, str] | None = None
        """The last deletion before the rewrite began, and the id of the server's run."""

    def pause_if_full(self) -> None:
        """Fits would use up the space that deleting needs."""
        if disk_room(self._folder) < 0 and self._redis.ttl(key("disk_full")) < 2:
            self._redis.set(key("disk_full"), 1, ex=4)

    def purge(self) -> None:
        """Call it often. It starts a rewrite after a deletion, and notes when that has ended."""
        mark = self._redis.get(key("deleted"))
        if not (self._rewriting or (mark and time.monotonic() > self._next)):
            return
        info = self._redis.info("server", "memory", "persistence")
        if info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
            return
        if self._rewriting:
            (before, run), self._rewriting = self._rewriting, None
            if run == info["run_id"] and info["aof_last_bgrewrite_status"] == "ok":
                self._connection.run("purged", before)
            self._next = time.monotonic() + max(PAUSE, 2 * info["aof_last_rewrite_time_sec"])
        elif info["aof_enabled"] and self._has_room(info["used_memory_dataset"]):
            self._next = time.monotonic() + PAUSE  # Also if the command is refused.
            self._redis.bgrewriteaof()
            self._rewriting = mark, info["run_id"]

    def _has_room(self, size: int) -> bool:
        return not self._folder or disk_room(self._folder) + 1.75 * spare_bytes(self._folder) > size
