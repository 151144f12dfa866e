"""Work in a process of its own, which cannot stall the API, outgrow its limits or crash it."""

import multiprocessing
import os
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
_PROCESSES = multiprocessing.get_context("forkserver")


def warm_up(modules: list[str]) -> None:
    """Start the process that the others are forked from, with `modules` loaded."""
    _PROCESSES.set_forkserver_preload(modules)
    process = _PROCESSES.Process(target=os.getpid)
    process.start()
    process.join()


def isolated(
    work: Callable[[], Value], watch: Callable[[float, int], None], crash: ProblemError
) -> Value:
    """`watch` is given the seconds and the bytes used so far, and stops the work by raising."""
    answers, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_answer, args=(sender, work), daemon=True)
    process.start()
    sender.close()
    started = time.monotonic()
    try:
        while not answers.poll(0.05):
            with suppress(psutil.NoSuchProcess):
                watch(time.monotonic() - started, psutil.Process(process.pid).memory_info().rss)
        answer = answers.recv()
    except EOFError:
        raise crash from None
    finally:
        process.kill()
        process.join()
        answers.close()
    if isinstance(answer, ProblemError):
        raise answer
    return answer


def _answer(sender: Connection, work: Callable[[], object]) -> None:
    os.nice(5)
    try:
        sender.send(work())
    except Exception as error:  # Unhandled, its message would be printed, and it may quote data.
        if is_disk_full(error):
            sender.send(disk_full())
        elif isinstance(error, RedisError | ProblemError):
            sender.send(error if isinstance(error, ProblemError) else explain(error, None))
        sender.close()
