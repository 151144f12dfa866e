"""The rows and columns that a job uses, typed and checked."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ivstack.arrays import Index, Mask, Vector, group
from ivstack.data.columns import (
    TRUTH,
    as_numbers,
    as_numbers_or_categories,
    is_text,
    label,
    refuse_cell,
    tidy,
)
from ivstack.data.naming import unused
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import MAX_FOLDS, Spec, Value

MIN_ROWS = 20
MAX_MAGNITUDE = 1e50  # Fourth powers, which robust errors need, must not overflow.


@dataclass(frozen=True)
class Sample:
    rows: Index
    """Each used row's position in the data."""
    values: dict[str, Vector]
    """The model's columns, in the data's order. A category holds positions in its `levels`."""
    levels: dict[str, list[str]]
    weights: Vector
    """With mean 1."""
    clusters: Index | None
    folds: Index | None
    rows_in_data: int
    rows_outside_subset: int
    dropped_by_column: dict[str, int]
    notes: list[str]

    @property
    def size(self) -> int:
        return len(self.rows)

    def dummies(self, names: Sequence[str]) -> dict[str, tuple[str, int | None]]:
        """`names`, with a category as its levels after the first: each one's column and code."""
        found: dict[str, tuple[str, int | None]] = {}
        for name in names:
            if name not in self.levels:
                found[name] = name, None
            for code, level in list(enumerate(self.levels.get(name, [])))[1:]:
                found[unused(f"{name}={level}", ChainMap[str, Any](found, self.values))] = (
                    name,
                    code,
                )
        return found


def select(frame: pd.DataFrame, spec: Spec) -> Sample:
    """`spec` has been through `match_names`."""
    frame = frame.reset_index(drop=True)
    columns = {name: _typed(tidy(frame[name]), spec) for name in spec.columns()}
    inside = np.ones(len(frame), bool)
    for name, wanted in spec.subset.items():
        inside &= _matches(columns[name], wanted)
    unusable = {name: column.isna().to_numpy() & inside for name, column in columns.items()}
    if spec.weights:
        unusable[spec.weights] |= (columns[spec.weights] == 0).to_numpy() & inside
    dropped = {name: int(mask.sum()) for name, mask in unusable.items() if mask.any()}
    rows = np.flatnonzero(inside & ~np.any(list(unusable.values()), axis=0))
    if len(rows) < MIN_ROWS:
        missing = f" Values are missing in {quoted(dropped)}." if dropped else ""
        raise ProblemError(
            "too_few_rows",
            f"Too few rows: {len(rows)} of {len(frame)} are usable, and a job needs at least "
            f"{MIN_ROWS}.{missing}",
        )
    if len(rows) < len(frame):
        columns = {name: column.iloc[rows] for name, column in columns.items()}

    values, levels, notes = {}, {}, []
    model = {spec.outcome, *spec.treatments, *spec.instruments, *spec.controls}
    for name in (name for name in frame.columns if name in model):
        column = columns[name]
        if is_text(column) or name in spec.categorical:
            codes, labels = pd.factorize(column, sort=True)
            values[name] = codes.astype(float)
            levels[name] = [label(level) for level in labels]
            if name not in spec.categorical:
                notes.append(f"'{name}' is text, so it is a category with {len(labels)} levels.")
        else:
            values[name] = _finite(column)
        if name not in spec.controls and np.ptp(values[name]) == 0:
            raise ProblemError(
                "constant_column",
                f"Column '{name}' is constant in the rows used. The outcome, the treatments and "
                "the instruments must vary.",
            )
    sample = Sample(
        rows=rows,
        values=values,
        levels=levels,
        weights=_weights(columns[spec.weights]) if spec.weights else np.ones(len(rows)),
        clusters=pd.factorize(columns[spec.cluster])[0] if spec.cluster else None,
        folds=pd.factorize(columns[spec.fold_column], sort=True)[0] if spec.fold_column else None,
        rows_in_data=len(frame),
        rows_outside_subset=int((~inside).sum()),
        dropped_by_column=dropped,
        notes=notes,
    )
    _check_split(sample, spec)
    return sample


def _typed(column: pd.Series, spec: Spec) -> pd.Series:
    if column.name in (spec.outcome, *spec.treatments, spec.weights):
        return as_numbers(column)
    either = (*spec.controls, *spec.instruments, *spec.subset)
    if column.name in either and column.name not in spec.categorical:
        return as_numbers_or_categories(column)
    return column


def _matches(column: pd.Series, wanted: list[Value]) -> Mask:
    labels = pd.Series([label(value) for value in wanted])
    choices = labels
    if not is_text(column):
        choices = labels.str.lower().map(TRUTH).fillna(pd.to_numeric(labels, errors="coerce"))
    absent = labels[~choices.isin(column.dropna().unique())]
    if len(absent):
        raise ProblemError(
            "unknown_value",
            f"'subset' asks for {quoted(absent[:5])} in column '{column.name}', but no row has "
            "that value.",
        )
    return column.isin(choices).to_numpy()


def _finite(column: pd.Series) -> Vector:
    values = column.to_numpy(float)
    refuse_cell(
        column,
        np.abs(values) > MAX_MAGNITUDE,
        f"which is infinite or beyond {MAX_MAGNITUDE:g}. Correct that cell or leave it empty.",
    )
    return values


def _weights(column: pd.Series) -> Vector:
    weights = _finite(column)
    refuse_cell(column, weights < 0, "but weights cannot be negative.")
    return weights / weights.mean()


def _check_split(sample: Sample, spec: Spec) -> None:
    """Every training set needs enough rows or clusters to be split again, for the penalty."""
    units = np.arange(sample.size) if sample.clusters is None else sample.clusters
    count, noun = units.max() + 1, f"clusters in '{spec.cluster}'" if spec.cluster else "rows"
    if sample.folds is None:
        if count < max(spec.folds, 4):
            raise ProblemError(
                "too_few_clusters" if spec.cluster else "too_few_rows",
                f"Too few {noun}: there are {count}, and a job needs at least 4, and no fewer "
                f"than 'folds', which is {spec.folds}.",
            )
        return
    sizes = np.bincount(sample.folds)
    if not 2 <= len(sizes) <= MAX_FOLDS:
        raise ProblemError(
            "bad_folds",
            f"'fold_column' '{spec.fold_column}' has {len(sizes)} distinct values. It needs "
            f"2 to {MAX_FOLDS}, one for each fold.",
        )
    if spec.cluster and group([units, sample.folds], sample.size).max() + 1 > count:
        raise ProblemError(
            "bad_folds",
            f"'fold_column' '{spec.fold_column}' splits a cluster of '{spec.cluster}' across "
            "folds. Give all the rows of a cluster one fold, or leave 'fold_column' out.",
        )
    for fold in range(len(sizes)):
        outside = units[sample.folds != fold]
        if len(outside) < MIN_ROWS // 2 or np.ptp(outside) == 0:
            raise ProblemError(
                "bad_folds",
                f"'fold_column' '{spec.fold_column}' leaves too few {noun} to train on outside "
                "one of its folds. Make the folds more even.",
            )
