"""Whole jobs in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any, TypeVar

import pandas as pd
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ivstack.crossfit.fitting import fitting_conditions, run_step
from ivstack.crossfit.keys import Keys, digest, versions
from ivstack.crossfit.merging import merge
from ivstack.crossfit.outputs import Outputs
from ivstack.crossfit.plan import Plan, Task
from ivstack.data.table import Table
from ivstack.design.preparation import prepare
from ivstack.progress import progress_bar
from ivstack.results import combine
from ivstack.results.export import residual_frames
from ivstack.study import Study
from ivstack_schemas.problem import numbered
from ivstack_schemas.result import Provenance
from ivstack_schemas.spec import Spec

ROWS = 20_000_000
"""Jobs are fitted together, and share work, until their rows come to this."""

Value = TypeVar("Value")


def run(table: Table, specs: Sequence[Spec]) -> list[Study]:
    """Every spec is checked before any is fitted."""
    pool = ThreadPoolExecutor(cpu_count(), initializer=threadpool_limits, initargs=(1,))
    studies: list[Study] = []

    def each(work: Callable[[Any], Value], items: Sequence[object]) -> list[Value]:
        """There is an item for each job, starting at the first that is unfinished."""

        def one(at: int, item: object) -> Value:
            with numbered(at, len(specs)):
                return work(item)

        return list(pool.map(one, count(len(studies)), items))

    with fitting_conditions(), progress_bar(len(specs)) as progress:
        try:
            designs = each(partial(prepare, table), specs)
            while designs:
                size = max(
                    ROWS
                    // max(
                        design.sample.size * (1 + len(design.spec.family)) for design in designs
                    ),
                    1,
                )
                plans, designs = each(Plan, designs[:size]), designs[size:]
                steps, stand_in = merge(plans, Keys(plans))
                encoded: dict[Task, bytes] = {}
                for done, step in enumerate(pool.map(run_step, steps), 1):
                    encoded |= step
                    progress(len(studies) + len(plans) * done / len(steps))
                encoded |= {task: encoded[same] for task, same in stand_in.items()}
                studies += each(partial(_study, table, Outputs(encoded.__getitem__)), plans)
        finally:
            pool.shutdown(cancel_futures=True)
    return studies


def _study(table: Table, outputs: Outputs, plan: Plan) -> Study:
    design, residuals = plan.design, None
    columns = table.read(sorted(design.columns))
    hashes = (pd.util.hash_pandas_object(c.values, index=False) for c in columns.values())
    sha256 = digest(list(columns), *(each.to_numpy() for each in hashes))
    result = combine(plan, outputs, Provenance(data_sha256=sha256, versions=versions()))
    if design.spec.keep_residuals:
        residuals = pd.concat(residual_frames(plan, outputs), ignore_index=True)
    return Study(**dict(result), spec=design.spec, residuals=residuals)
