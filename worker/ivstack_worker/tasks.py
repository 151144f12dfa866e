"""What a worker process does with a step: the library's plan, fit and combine."""

import io
import time
from collections.abc import Iterator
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

from ivstack.combine import combine
from ivstack.fingerprint import Fingerprints
from ivstack.fitting import fit
from ivstack.plan import Fit, Output, Plan
from ivstack.residuals import residual_frames
from ivstack.sample import select
from ivstack_schemas.problem import ProblemError
from ivstack_worker.logs import log
from ivstack_worker.store import Store
from ivstack_worker.store.steps import Lease, LeaseLostError
from ivstack_worker.watchdog import Interrupted, watched

PLAN_BYTES = 2**28
"""What a process may spend on keeping plans between steps. The latest large one always stays."""


@dataclass(frozen=True)
class Planned:
    plan: Plan
    fingerprints: Fingerprints
    data_sha256: str

    def size(self) -> float:
        return min(
            self.plan.sample.size * 16 * (len(self.plan.sample.values) + 3), PLAN_BYTES * 0.9
        )


class Runner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._plans = LRUCache[str, Planned](PLAN_BYTES, getsizeof=Planned.size)

    def forget_ended_jobs(self) -> None:
        for job in list(self._plans):
            if not self._store.steps.remain(job):
                del self._plans[job]

    def run_next_step(self) -> None:
        lease = self._store.steps.claim()
        if lease is None:
            return
        with bound_contextvars(job=lease.job, step=lease.step):
            try:
                with watched(lease, self._store.settings):
                    self._run_until_recorded(lease)
            except (LeaseLostError, Interrupted):
                log.info("step dropped")

    def _run_until_recorded(self, lease: Lease) -> None:
        """Outlasts a Redis restart: what was computed is kept, and recorded when Redis is back."""
        computed: dict[Output, bytes] = {}
        while True:
            try:
                return self._run_or_fail(lease, computed)
            except (redis.ConnectionError, redis.TimeoutError):
                time.sleep(0.25)

    def _run_or_fail(self, lease: Lease, computed: dict[Output, bytes]) -> None:
        try:
            planned = self._plans.get(lease.job) or self._plan(lease)
            if lease.step == "combine":
                self._plans.pop(lease.job, None)
                _combine(lease, planned)
                log.info("job succeeded")
                return
            self._plans[lease.job] = planned
            if lease.step == "plan":
                lease.planned(len(planned.plan.steps))
            else:
                _fit(lease, planned, computed)
        except (LeaseLostError, redis.ConnectionError, redis.TimeoutError):
            raise
        except Exception as error:
            log.error("job failed", exc_info=error)
            lease.failed(_explain(error))

    def _plan(self, lease: Lease) -> Planned:
        self.forget_ended_jobs()
        owner, spec = lease.request()
        dataset = self._store.datasets.get(owner, str(spec.dataset_id))
        plan = Plan(select(self._store.datasets.read(dataset, spec.columns()), spec), spec)
        return Planned(plan, Fingerprints(plan), dataset.sha256)


def _fit(lease: Lease, planned: Planned, computed: dict[Output, bytes]) -> None:
    step = planned.plan.steps[int(lease.step)]
    keys = {output: planned.fingerprints.key(output) for output in step}
    known = {output: computed.get(output) or lease.recall(keys[output]) for output in step}
    computed |= fit(planned.plan, [output for output in step if not known[output]])
    for output, value in (known | computed).items():
        lease.write("outputs", keys[output], io.BytesIO(value))
        if output in computed:
            lease.remember(keys[output], value)
    fits = [output in computed for output in step if isinstance(output, Fit)]
    lease.fitted(run=fits.count(True), reused=fits.count(False))


def _combine(lease: Lease, planned: Planned) -> None:
    def outputs(output: Output) -> bytes:
        return lease.output(planned.fingerprints.key(output))

    result = combine(planned.plan, outputs, planned.data_sha256)
    if planned.plan.spec.keep_residuals:
        with TemporaryFile() as file:
            _write_parquet(residual_frames(planned.plan, outputs), file)
            file.seek(0)
            lease.write("residuals", "parquet", file)
    lease.combined(result)


def _write_parquet(frames: Iterator[pd.DataFrame], file: IO[bytes]) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False, nthreads=1) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table, row_group_size=100_000)


def _explain(error: Exception) -> ProblemError:
    if isinstance(error, ProblemError):
        return error
    if isinstance(error, MemoryError):
        return ProblemError("A fit ran out of memory. Try fewer controls or smaller learners.", 500)
    reason = str(error).partition("\n")[0][:200]
    return ProblemError(f"A step of this job failed with {type(error).__name__}: {reason}", 500)
