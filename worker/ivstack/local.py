"""Plan, fit and combine in this process."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pandas as pd
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from ivstack.combine import combine
from ivstack.fingerprint import digest
from ivstack.fitting import fit, fitting_conditions
from ivstack.names import resolve_names
from ivstack.plan import Output, Plan
from ivstack.residuals import residual_frames
from ivstack.resolve import resolve
from ivstack.sample import select
from ivstack.study import Study
from ivstack_schemas.limits import Limits
from ivstack_schemas.spec import Spec
from ivstack_schemas.validation import parse_spec


def make_plan(
    frame: pd.DataFrame, spec: Spec | Mapping[str, Any], limits: Limits | None = None
) -> Plan:
    frame = frame.rename(columns=str)
    spec = resolve_names(parse_spec(spec), list(frame.columns))
    sample = select(frame, spec)
    return Plan(sample, resolve(sample, spec, limits or Limits()))


def run(
    frame: pd.DataFrame,
    spec: Spec | Mapping[str, Any],
    limits: Limits | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Study:
    with fitting_conditions():
        plan = make_plan(frame, spec, limits)
        outputs: dict[Output, bytes] = {}
        pool = ThreadPoolExecutor(cpu_count(), initializer=threadpool_limits, initargs=(1,))
        try:
            for done, step in enumerate(pool.map(partial(fit, plan), plan.steps), 1):
                outputs |= step
                progress(done, len(plan.steps))
        finally:
            pool.shutdown(cancel_futures=True)
        used = sorted(plan.sample.values.items())
        result = combine(
            plan, outputs.__getitem__, digest(*(part for item in used for part in item))
        )
        residuals = None
        if plan.spec.keep_residuals:
            residuals = pd.concat(residual_frames(plan, outputs.__getitem__), ignore_index=True)
        return Study(**dict(result), spec=plan.spec, residuals=residuals)
