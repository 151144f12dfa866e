"""A thread beside each step: it renews the lease, and stops a step that must not go on."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import RawValue

import psutil
from redis import RedisError

from ivstack_schemas.problem import ProblemError
from ivstack_worker.logs import log
from ivstack_worker.settings import Settings
from ivstack_worker.store.steps import Lease, LeaseLostError

TICK = 0.2
GRACE = 0.6
"""How long native code may ignore an interruption before its process is ended."""

stopping = RawValue("b", 0)
"""Set by a worker that is shutting down, and seen by its pool processes."""


class Interrupted(BaseException):
    """Not an `Exception`, so that no library's handler swallows it."""


@contextmanager
def watched(lease: Lease, settings: Settings) -> Iterator[None]:
    """Raises `Interrupted` in the block once the lease is lost. For the main thread."""
    finished = threading.Event()

    def interrupt(number: int, frame: object) -> None:
        if not finished.is_set():
            raise Interrupted

    signal.signal(signal.SIGUSR2, interrupt)
    threading.Thread(target=_watch, args=(lease, settings, finished), daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _watch(lease: Lease, settings: Settings, finished: threading.Event) -> None:
    with suppress(LeaseLostError):
        while not (finished.wait(TICK) or stopping.value):
            with suppress(RedisError):  # Work on: Redis may be back before the step ends.
                try:
                    _check_limits(lease, settings)
                except ProblemError as error:
                    log.warning("step over its limit", job=lease.job, step=lease.step)
                    lease.failed(error)
                lease.renew()
        if not finished.is_set():
            with suppress(RedisError):
                lease.release()
    if finished.wait(0.02):  # The step itself may just have given the lease up.
        return
    deadline = time.monotonic() + GRACE
    while time.monotonic() < deadline:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
        if finished.wait(TICK):
            return
    os._exit(1)  # Celery starts another process.


def _check_limits(lease: Lease, settings: Settings) -> None:
    advice = "Try fewer controls or smaller learners."
    settings.check("max_fit_seconds", lease.seconds, "seconds in one fit", advice)
    used = psutil.Process().memory_info().rss
    settings.check("max_fit_bytes", used, "bytes of memory in one fit", advice)
