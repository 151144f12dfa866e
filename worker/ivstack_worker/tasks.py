"""What a worker process does with a step: the library's plan, fit and combine."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import redis
from cachetools import LRUCache
from structlog.contextvars import bound_contextvars
from tenacity import Retrying, retry_if_exception, wait_fixed

from ivstack.crossfit.fitting import run_step
from ivstack.crossfit.keys import Keys, digest, versions
from ivstack.crossfit.merging import merge
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Fit, Plan, Task
from ivstack.design.preparation import prepare
from ivstack.results import combine
from ivstack.results.export import residual_frames
from ivstack_schemas.limits import NO_LIMITS
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Provenance
from ivstack_worker import faults
from ivstack_worker.logs import log
from ivstack_worker.store import Store
from ivstack_worker.store.steps import Lease, LeaseLostError
from ivstack_worker.watchdog import Interrupted, watched

PLAN_BYTES = 2**28
"""What a process may spend on keeping plans between steps. The latest large one always stays."""

QUICK = 0.4
"""A job whose steps take about these seconds is done at once by the process that plans it."""


def _passes(error: BaseException) -> bool:
    """A store comes back, or its users delete something."""
    away = isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.OutOfMemoryError)
    return away or (isinstance(error, ProblemError) and error.code in faults.PASSING)


@dataclass(frozen=True)
class Planned:
    plan: Plan
    keys: Keys
    steps: list[list[Task]]
    provenance: Provenance

    def size(self) -> float:
        sample = self.plan.design.sample
        return min(sample.size * 16 * (len(sample.values) + 3), PLAN_BYTES * 0.9)


class Runner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._plans = LRUCache[str, Planned](PLAN_BYTES, getsizeof=Planned.size)

    def forget_ended_jobs(self) -> None:
        for job in list(self._plans):
            if not self._store.steps.remain(job):
                del self._plans[job]

    def run_next_step(self, spare: bool = False) -> bool:
        """Whether there was one."""
        self._store.open()
        lease = self._store.steps.claim(spare)
        if lease is None:
            return False
        with bound_contextvars(job=lease.job, step=lease.step):
            try:
                with watched(lease, self._store.settings):
                    # What was computed outlasts a restart of a store, and is recorded after it.
                    retry = Retrying(retry=retry_if_exception(_passes), wait=wait_fixed(0.25))
                    retry(self._run_or_fail, lease, computed={})
            except (LeaseLostError, Interrupted):
                log.info("step dropped")
        return True

    def _run_or_fail(self, lease: Lease, computed: dict[Task, bytes]) -> None:
        try:
            lease.restart_unless_planned_by(version := digest(versions()))
            planned = self._plans.get(lease.job) or self._plan(lease)
            if lease.step == "combine":
                self._plans.pop(lease.job, None)
                _combine(lease, planned, lease.outputs())
            elif lease.step == "plan" and sum(each.seconds for each in planned.plan.every) < QUICK:
                outputs, *counts = _fit(lease, planned, planned.steps, computed)
                stored = lease.store({planned.keys[task]: each for task, each in computed.items()})
                named = {planned.keys[task]: each for task, each in outputs.items()}
                _combine(lease, planned, named.__getitem__, stored, *counts)
            elif lease.step == "plan":
                self._plans[lease.job] = planned
                lease.planned(len(planned.steps), version)
            else:
                self._plans[lease.job], steps = planned, [planned.steps[int(lease.step)]]
                outputs, *counts = _fit(lease, planned, steps, computed)
                stored = lease.store({planned.keys[task]: each for task, each in outputs.items()})
                lease.fitted(stored, *counts)
        except Exception as error:
            if isinstance(error, LeaseLostError) or _passes(error):
                raise
            log.error("job failed", exc_info=error)
            lease.failed(_explain(error))

    def _plan(self, lease: Lease) -> Planned:
        self.forget_ended_jobs()
        owner, spec = lease.request()
        dataset = self._store.datasets.get(owner, str(spec.dataset_id))
        plan = Plan(prepare(self._store.datasets.table(dataset), spec, NO_LIMITS))
        source = {"data_sha256": dataset.sha256, "filename": dataset.filename or None}
        steps = merge([plan], keys := Keys([plan]))[0]
        return Planned(plan, keys, steps, Provenance(**source, versions=versions()))


def _fit(
    lease: Lease, planned: Planned, steps: list[list[Task]], computed: dict[Task, bytes]
) -> tuple[dict[Task, bytes], int, int]:
    """The outputs, the number of fits that were run, and the number that came from the cache."""
    keys = {task: planned.keys[task] for step in steps for task in step}
    known = {t: x for t, x in zip(keys, lease.recall([*keys.values()]), strict=True) if x}
    for step in steps:
        computed |= run_step([task for task in step if not (task in known or task in computed)])
    fits = [task in computed for task in keys if isinstance(task, Fit)]
    return known | computed, fits.count(True), fits.count(False)


def _combine(
    lease: Lease, planned: Planned, read: Callable[[str], bytes], *fitted: str | int
) -> None:
    outputs = Outputs(lambda task: read(planned.keys[task]))
    result = combine(planned.plan, outputs, planned.provenance)
    with TemporaryFile() if planned.plan.design.spec.keep_residuals else nullcontext() as file:
        if file:
            _write_parquet(residual_frames(planned.plan, outputs), file)
        lease.combined(result, file, *fitted)
    log.info("job succeeded")


def _write_parquet(frames: Iterator[pd.DataFrame], file: IO[bytes]) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False, nthreads=1) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table, row_group_size=100_000)


def _explain(error: Exception) -> ProblemError:
    if isinstance(error, ProblemError):
        return error
    if isinstance(error, redis.RedisError):
        return faults.explain(error, None)
    if faults.is_disk_full(error):
        return faults.disk_full()
    if isinstance(error, MemoryError):
        return ProblemError(
            "out_of_memory", "A fit ran out of memory. Try fewer controls or smaller learners.", 500
        )
    reason = str(error).partition("\n")[0][:200]
    return ProblemError(
        "internal", f"A step of this job failed with {type(error).__name__}: {reason}", 500
    )
