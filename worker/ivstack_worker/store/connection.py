"""The Redis client, its script, and what all stored things share."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from redis import Redis, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from ivstack_schemas.problem import ProblemError
from ivstack_worker.settings import Settings

SCRIPT = Path(__file__).with_name("store.lua").read_text()


def key(*parts: str) -> str:
    return ":".join(["ivstack", *parts])


def new_id(kind: str) -> str:
    """Sorts by time, so that a page can follow a deleted id, and holds 128 random bits."""
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(16)}"


@contextmanager
def _known_format() -> Iterator[None]:
    try:
        yield
    except ResponseError as error:
        if not str(error).startswith("FORMAT"):
            raise
        raise ProblemError(
            "storage_format",
            f"Redis holds data in format {str(error).split()[1]}, which this release cannot read. "
            "Upgrade ivstack.",
            500,
        ) from None


class Connection:
    def __init__(self, settings: Settings, timeout: float) -> None:
        if not settings.redis_url:
            raise ProblemError(
                "bad_setting", "Set IVSTACK_REDIS_URL to the Redis that the service uses."
            )
        self.settings = settings
        # No retries: a caller must learn quickly that Redis is away.
        self.redis: Any = Redis.from_url(
            settings.redis_url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
            max_connections=1000,
        )
        self._script = self.redis.register_script(SCRIPT)

    def run(self, operation: str, *arguments: str | bytes | float) -> Any:
        """Call an operation of store.lua."""
        with _known_format():
            return self._script(args=[operation, *arguments])

    def run_all(self, calls: Iterable[Sequence[str | bytes | float]]) -> list[Any]:
        """Several operations in one exchange, for which Redis syncs its file far less often."""
        with self.redis.pipeline(transaction=False) as pipeline:
            for call in calls:
                self._script(args=call, client=pipeline)
            return pipeline.execute()

    def memory(self) -> tuple[int, int]:
        """The bytes in use, and the most that ivstack will use.

        That is well under Redis's own `maxmemory`, at which workers would crash.
        """
        info = self.redis.info("memory")
        most = min(self.settings.max_redis_bytes, info["maxmemory"] * 3 // 4 or float("inf"))
        return info["used_memory"], int(most)

    def require_room(self, size: int) -> int:
        """Gives the most that ivstack will use."""
        used, most = self.memory()
        if used + size > most:
            raise ProblemError(
                "storage_full",
                f"Redis has no room for {size:,} more bytes: {used:,} of {most:,} are in use "
                "(IVSTACK_MAX_REDIS_BYTES, or three quarters of Redis's maxmemory). Delete data "
                "sets or jobs, or raise the limit.",
                507,
            )
        return most

    def page(self, owner: str, kind: str, limit: int, after: str | None) -> tuple[list[str], bool]:
        """Ids from the newest down, and whether more follow."""
        start = f"({after}" if after else "+"
        ids = self.redis.zrevrangebylex(key("owner", owner, kind), start, "-", 0, limit + 1)
        return [each.decode() for each in ids[:limit]], len(ids) > limit

    def older_than(self, index: str, seconds: float) -> list[str]:
        ids = self.redis.zrangebyscore(key(index), "-inf", time.time() - seconds, 0, 100)
        return [each.decode() for each in ids]
