"""A spec checked against its data, and against what a worker and the stores can hold."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress

from cachetools import cached

from ivstack.data.table import Table
from ivstack.design import Design
from ivstack.design.limits import fold_fits
from ivstack.design.preparation import prepare
from ivstack.design.scenarios import list_scenarios
from ivstack.learners.constraints import forbidden_pairs
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ColumnSummary, Dataset
from ivstack_schemas.spec import MAX_DERIVED, ROLES, Spec
from ivstack_service.isolation import Apart
from ivstack_worker.settings import Settings
from ivstack_worker.store import Store
from ivstack_worker.store.jobs import Size

SMALL = 5_000_000
"""Checks of more values wait in a lane of their own."""

_VALUES_PER_LIMIT = 10_000_000
_IDLE: list[Apart] = []
"""Starting a process costs more than most checks, so those that stayed small are used again."""

IDLE_WORKER, RESULT = 250_000_000, 12_000
"""Bytes, roughly."""

_ADVICE = "Use fewer rows, controls or learners."

Checked = tuple[Spec, Size]


def values_of(spec: Spec, rows: int, columns: int) -> int:
    """The most that the data and the spec's own columns can come to."""
    formula = spec.formula or ""
    many = {"*", ":", ",", "^"} & set(formula)
    return rows * (columns + len(spec.derived) + (MAX_DERIVED if many else formula.count("(")))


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
    family = [*design.family.outcomes, *design.family.pretreatment] if design.family else []
    needs = sum(8 * each.sample.size * each.spec.repetitions * fits for each in [design, *family])
    settings.check("max_store_bytes", needs, f"bytes of predictions, about {needs:,}", _ADVICE)
    # Parquet adds a little to each number, and every row of the data gets its fold.
    columns_kept = fits + len(design.model.nuisances(list_scenarios(design.model)[0].roles)) + 3
    residuals = (10 * sample.rows_in_data * spec.repetitions + 2000) * columns_kept
    return spec, Size(
        needs,
        residuals * spec.keep_residuals,
        sum(_result_bytes(each, fits) for each in [design, *family]),
    )


def _result_bytes(design: Design, fits: int) -> int:
    """At most. Its lines are those of estimates, coefficients, fits, constraints and controls."""
    spec, sample = design.spec, design.sample
    names = [*sample.values, *(x for levels in sample.levels.values() for x in levels)]
    line = 120 + 2 * max(len(json.dumps(name)) for name in names)
    learners = max(len(spec.learners_for(role)) for role in ROLES)
    analyses = len(list_scenarios(design.model)) + spec.checks.permutation
    rows = (5 + learners) * len(spec.treatments) * (analyses + len(sample.by_values))
    row = 800 + 70 * spec.repetitions + 2 * line * design.model.instrument_terms()
    pairs = len(forbidden_pairs(spec.forbidden_interactions, spec.controls))
    others = 2 * fits + analyses * (learners + 1) * pairs + len(sample.dummies(spec.controls))
    others += design.model.result_lines()
    return RESULT + (rows + len(spec.treatments)) * row + (others + 2 * len(sample.values)) * line


def check_apart(
    work: Callable[[], Checked], values: int, settings: Settings, require_wanted: Callable[[], None]
) -> Checked:
    """Whatever a spec asks for, its check ends at limits that grow only with its `values`."""
    scale, advice = 1 + values / _VALUES_PER_LIMIT, "Make some of its columns in the file."

    def watch(seconds: float, used: int) -> None:
        require_wanted()
        settings.check("max_fit_bytes", used, "bytes of memory to load the job's data", _ADVICE)
        settings.check("max_check_seconds", seconds / scale, "seconds to check the spec", advice)
        settings.check("max_check_bytes", used / scale, "bytes of memory to check it", advice)

    crash = ProblemError("out_of_memory", f"Checking the spec crashed. {_ADVICE}", 500)
    process = _idle_process()
    try:
        return process.run(work, watch, crash)
    finally:
        if 0 < process.memory < 0.8 * settings.max_check_bytes:  # The next check needs room.
            _IDLE.append(process)
        else:
            process.close()


def _idle_process() -> Apart:
    with suppress(IndexError):
        while not (process := _IDLE.pop()).memory:
            process.close()
        return process
    return Apart()


def stored_table(dataset: Dataset, settings: Settings) -> Table:
    """Over the checking process's own connection."""
    return _store(settings).datasets.table(dataset)


@cached({}, key=lambda settings: (settings.redis_url, settings.store_url))
def _store(settings: Settings) -> Store:
    return Store(settings)


def _worker_bytes(design: Design, fits: int, columns: Sequence[ColumnSummary]) -> int:
    """Its peak, roughly: each column, copies of the distinct rows of the controls that a fit
    predicts, and the residuals of each target."""
    sample, distinct = design.sample, {column.name: column.distinct for column in columns}
    controls = [name for name in design.spec.controls if name not in sample.absorbed]
    cells = min(sample.size, math.prod(distinct.get(name, sample.size) for name in controls))
    trained = min(cells, design.spec.training_rows or cells)
    values = sample.size * (len(sample.values) + fits + 20) + (cells + 3 * trained) * len(controls)
    return IDLE_WORKER + 8 * (values + 8 * sample.size * len(design.spec.family))
