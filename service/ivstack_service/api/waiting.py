"""Holding a request until its job ends, without taking the cores from its fits by polling."""

import asyncio
import threading
from contextlib import suppress
from weakref import WeakValueDictionary

import anyio
from redis import RedisError

from ivstack_worker.store.jobs import Jobs

RECHECK = 0.5
"""Seconds. Redis does not repeat an announcement that a broken connection missed."""


class Waiting:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._ended = WeakValueDictionary[str, asyncio.Event]()

    async def until_ended(self, owner: str, id: str, seconds: float) -> None:
        ended = self._ended.setdefault(id, asyncio.Event())
        with anyio.move_on_after(seconds):
            while not ended.is_set():
                if not await anyio.to_thread.run_sync(self._jobs.is_active, owner, id):
                    return
                with anyio.move_on_after(RECHECK):
                    await ended.wait()

    def keep_listening(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        """For a thread of its own."""
        while not stop.is_set():
            with suppress(RedisError):
                for id in self._jobs.endings(stop):
                    loop.call_soon_threadsafe(self._wake, id)
            stop.wait(RECHECK)

    def _wake(self, id: str) -> None:
        if ended := self._ended.get(id):
            ended.set()
