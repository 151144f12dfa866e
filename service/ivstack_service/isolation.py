"""Work in a process of its own, which cannot stall the API, outgrow its limits or crash it."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

import psutil
from redis import RedisError

from ivstack_schemas.problem import ProblemError
from ivstack_worker.faults import disk_full, explain, is_disk_full

Value = TypeVar("Value")
Watch = Callable[[float, int], None]
"""It is given the seconds and the bytes used so far, and stops the work by raising."""
_PROCESSES = multiprocessing.get_context("forkserver")


def warm_up(modules: list[str]) -> None:
    """Start the process that the others are forked from, with `modules` loaded."""
    _PROCESSES.set_forkserver_preload(modules)
    process = _PROCESSES.Process(target=os.getpid)
    process.start()
    process.join()


class Apart:
    """A process that does one piece of work after another, until one of them is stopped."""

    def __init__(self, niceness: int = 0) -> None:
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(theirs, niceness), daemon=True)
        self._process.start()
        theirs.close()

    def run(self, work: Callable[[], Value], watch: Watch, crash: ProblemError) -> Value:
        started = time.monotonic()
        try:
            self._pipe.send(work)
            while not self._pipe.poll(0.02):
                watch(time.monotonic() - started, self.memory)
            answer = self._pipe.recv()
        except BaseException as error:
            self.close()
            raise crash if isinstance(error, EOFError | OSError) else error from None
        if isinstance(answer, ProblemError):
            raise answer
        return answer

    @property
    def memory(self) -> int:
        """In bytes. It is zero once the process has ended."""
        with suppress(psutil.NoSuchProcess):
            return 0 if self._pipe.closed else psutil.Process(self._process.pid).memory_info().rss
        return 0

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(pipe: Connection, niceness: int) -> None:
    os.nice(niceness)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The API ends it, after its own requests.
    while True:
        try:
            pipe.send(pipe.recv()())
        except (
            Exception
        ) as error:  # Unhandled, its message would be printed, and it may quote data.
            if is_disk_full(error):
                pipe.send(disk_full())
            elif isinstance(error, RedisError | ProblemError):
                pipe.send(error if isinstance(error, ProblemError) else explain(error, None))
            else:
                return
