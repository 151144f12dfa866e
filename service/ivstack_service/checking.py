"""A spec checked against its data, and against what a worker and Redis can hold."""

import math
from collections.abc import Callable, Sequence

from ivstack.data.table import Table
from ivstack.design import Design, prepare
from ivstack.design.limits import fold_fits
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ColumnSummary, Dataset
from ivstack_schemas.spec import MAX_DERIVED, Spec
from ivstack_service.isolation import isolated
from ivstack_worker.settings import Settings
from ivstack_worker.store import Store
from ivstack_worker.store.jobs import Size

SMALL = 5_000_000
"""The most values that the API loads into its own memory for one request."""

IDLE_WORKER, RESULT = 250_000_000, 16_000
"""Bytes, roughly."""

_ADVICE = "Use fewer rows, controls or learners."

Checked = tuple[Spec, Size]


def is_large(spec: Spec, rows: int, columns: int) -> bool:
    formula = spec.formula or ""
    made = MAX_DERIVED if {"*", ":"} & set(formula) else formula.count("(") + formula.count("^")
    return rows * (columns + len(spec.derived) + made) > SMALL


def check(
    load: Callable[[], Table], columns: Sequence[ColumnSummary], spec: Spec, settings: Settings
) -> Checked:
    design = prepare(load(), spec, settings)
    sample, spec = design.sample, design.spec
    fits = len(fold_fits(design.model))
    memory = _worker_bytes(design, fits, columns)
    what = f"bytes of a worker's memory, about {memory:,}"
    settings.check("max_fit_bytes", memory, what, _ADVICE)
    # A prediction of every row by every fit; repeated rows need less.
    needs = 8 * sample.size * spec.repetitions * fits
    residuals = needs + needs // len(spec.learners) if spec.keep_residuals else 0
    return spec, Size(needs, RESULT + residuals)


def check_apart(
    work: Callable[[], Checked], settings: Settings, require_wanted: Callable[[], None]
) -> Checked:
    """A worker must load the same, so the check has a worker's limit."""

    def watch(seconds: float, used: int) -> None:
        require_wanted()
        settings.check("max_fit_bytes", used, "bytes of memory to load the job's data", _ADVICE)

    crash = ProblemError("out_of_memory", f"Loading the job's data crashed. {_ADVICE}", 500)
    return isolated(work, watch, crash)


def stored_table(dataset: Dataset, settings: Settings) -> Table:
    """Over a connection of its own."""
    return Store(settings).datasets.table(dataset)


def _worker_bytes(design: Design, fits: int, columns: Sequence[ColumnSummary]) -> int:
    """Its peak, roughly: copies of each column, of each distinct row of the controls, and of each
    fit's residuals."""
    sample, distinct = design.sample, {column.name: column.distinct for column in columns}
    controls = [name for name in design.spec.controls if name not in sample.absorbed]
    cells = min(sample.size, math.prod(distinct.get(name, sample.size) for name in controls))
    values = sample.size * (len(sample.values) + 2 * fits + 20) + 4 * cells * len(controls)
    return IDLE_WORKER + 8 * values
