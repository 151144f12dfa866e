"""A whole job in this process."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pandas as pd
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ivstack.crossfit.fitting import fitting_conditions, run_step
from ivstack.crossfit.keys import digest
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Plan, Task
from ivstack.data.table import Table
from ivstack.design import prepare
from ivstack.results import combine
from ivstack.results.export import residual_frames
from ivstack.study import Study
from ivstack_schemas.spec import Spec


def run(
    table: Table,
    spec: Spec | Mapping[str, Any],
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Study:
    with fitting_conditions():
        plan = Plan(design := prepare(table, spec))
        encoded: dict[Task, bytes] = {}
        pool = ThreadPoolExecutor(cpu_count(), initializer=threadpool_limits, initargs=(1,))
        try:
            for done, step in enumerate(pool.map(partial(run_step, plan), plan.steps), 1):
                encoded |= step
                progress(done, len(plan.steps))
        finally:
            pool.shutdown(cancel_futures=True)
        outputs, residuals = Outputs(encoded.__getitem__), None
        result = combine(plan, outputs, _sha256(table, design.spec))
        if design.spec.keep_residuals:
            residuals = pd.concat(residual_frames(plan, outputs), ignore_index=True)
        return Study(**dict(result), spec=design.spec, residuals=residuals)


def _sha256(table: Table, spec: Spec) -> str:
    columns = table.read(sorted(spec.columns(table.names)))
    hashes = (pd.util.hash_pandas_object(c.values, index=False) for c in columns.values())
    return digest(list(columns), *(each.to_numpy() for each in hashes))
