"""Timing that a shared machine's changing speed cannot bias.

Contestants take short turns on all the cores, and are frozen in between. Each repeats its work
until the slowest has done its runs, so all of them meet the same fast and slow moments.
"""

import multiprocessing
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from statistics import mean
from typing import Any, Self

import psutil

from benchmarks.harness import Process


@dataclass(frozen=True)
class Run:
    start: float
    end: float
    answer: Any

    @property
    def seconds(self) -> float:
        return self.end - self.start


def timed(work: Callable[..., Any], *arguments: Any) -> Run:
    start = time.monotonic()
    answer = work(*arguments)
    return Run(start, time.monotonic(), answer)


def _run_on_request(pipe: Connection, work: Callable[[], Run]) -> None:
    pipe.send("ready")
    while pipe.recv():
        pipe.send(work())


class Contestant:
    """Does `work` in a process of its own. `service` is frozen along with that process."""

    def __init__(self, work: Callable[[], Run], service: Process | None = None) -> None:
        self._work, self._service = work, service
        self._turns: list[tuple[float, float]] = []
        self.seconds: list[float] = []
        """Of each finished run, counting only its own turns."""
        self.answer: Any = None

    def __enter__(self) -> Self:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=_run_on_request, args=(theirs, self._work)
        )
        self._process.start()
        theirs.close()
        self._pipe.recv()
        self._family = [psutil.Process(self._process.pid)]
        self._family += self._service.family() if self._service else []
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._signal(psutil.Process.resume)
        self._process.join()

    def take_turn(self, seconds: float | None) -> None:
        if not self._turns:
            self._pipe.send(True)
        began = time.monotonic()
        self._signal(psutil.Process.resume)
        finished = self._pipe.poll(seconds)
        if not finished:
            self._signal(psutil.Process.suspend)
        self._turns.append((began, time.monotonic()))
        if finished:
            run = self._pipe.recv()
            own = (min(end, run.end) - max(start, run.start) for start, end in self._turns)
            self.seconds.append(sum(max(part, 0) for part in own))
            self.answer, self._turns = run.answer, []

    def _signal(self, send: Callable[[psutil.Process], None]) -> None:
        for process in self._family:
            with suppress(psutil.NoSuchProcess):
                send(process)


def race(contestants: Mapping[str, Contestant], runs: int, turn: float | None) -> None:
    """Prints mean times, beside the first contestant's. With no `turn`, a turn is a whole run."""
    everyone = list(contestants.values())
    with ExitStack() as cleanup:
        for contestant in everyone:
            cleanup.enter_context(contestant)
        while min(len(each.seconds) for each in everyone) < runs:
            for contestant in everyone:
                contestant.take_turn(turn)
    for name, contestant in contestants.items():
        times = contestant.seconds
        print(
            f"  {name}: {mean(times):.3f} s ({len(times)} runs, {min(times):.3f} to "
            f"{max(times):.3f}), {mean(times) / mean(everyone[0].seconds):.2f} times the first",
            flush=True,
        )
