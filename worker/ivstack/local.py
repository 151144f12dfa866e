"""Whole jobs in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
from cachetools import LRUCache
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ivstack.crossfit.fitting import fitting_conditions, run_step
from ivstack.crossfit.keys import Keys, digest
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Plan, Task
from ivstack.data.table import Table
from ivstack.design import prepare
from ivstack.progress import progress_bar
from ivstack.results import combine
from ivstack.results.export import residual_frames
from ivstack.study import Study
from ivstack_schemas.problem import numbered
from ivstack_schemas.spec import Spec

SHARED_BYTES = 2**30
"""What is kept of one job's fits for the jobs after it."""


def run(table: Table, specs: Sequence[Spec]) -> list[Study]:
    """Every spec is checked before any is fitted."""
    with fitting_conditions(), progress_bar(len(specs)) as progress:
        plans = []
        for at, spec in enumerate(specs):
            with numbered(at, len(specs)):
                plans.append(Plan(prepare(table, spec)))
        shared = LRUCache[str, bytes](SHARED_BYTES, getsizeof=len) if len(specs) > 1 else None
        pool = ThreadPoolExecutor(cpu_count(), initializer=threadpool_limits, initargs=(1,))
        try:
            studies = []
            for at in range(len(specs)):
                plan = plans.pop(0)
                with numbered(at, len(specs)):
                    outputs = _fit(plan, pool, shared, lambda share, at=at: progress(at + share))
                    studies.append(_study(table, plan, outputs))
            return studies
        finally:
            pool.shutdown(cancel_futures=True)


def _fit(
    plan: Plan,
    pool: ThreadPoolExecutor,
    shared: LRUCache[str, bytes] | None,
    progress: Callable[..., object],
) -> Outputs:
    keys: dict[Task, str] = {}
    if shared is not None:
        named = Keys(plan)
        keys = {task: named[task] for step in plan.steps for task in step}
    encoded = {task: shared[key] for task, key in keys.items() if shared and key in shared}
    steps = [new for step in plan.steps if (new := [t for t in step if t not in encoded])]
    for done, step in enumerate(pool.map(partial(run_step, plan), steps), 1):
        encoded |= step
        progress(done / len(steps))
    if shared is not None:
        shared.update({key: encoded[task] for task, key in keys.items()})
    return Outputs(encoded.__getitem__)


def _study(table: Table, plan: Plan, outputs: Outputs) -> Study:
    design, residuals = plan.design, None
    columns = table.read(sorted(design.columns))
    hashes = (pd.util.hash_pandas_object(c.values, index=False) for c in columns.values())
    result = combine(plan, outputs, digest(list(columns), *(each.to_numpy() for each in hashes)))
    if design.spec.keep_residuals:
        residuals = pd.concat(residual_frames(plan, outputs), ignore_index=True)
    return Study(**dict(result), spec=design.spec, residuals=residuals)
