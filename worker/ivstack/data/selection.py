"""From a data frame to a `Sample`: its rows chosen, and its columns typed and checked."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ivstack.arrays import Index, Mask, Vector, group, is_nested
from ivstack.data.columns import (
    TRUTH,
    as_numbers,
    as_numbers_or_categories,
    is_text,
    label,
    refuse_cell,
    tidy,
)
from ivstack.data.effects import FixedEffect, large_categories, rare_levels, singletons
from ivstack.data.folds import can_train
from ivstack.data.sample import Sample
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import MAX_FOLDS, Spec, Value, parts

MIN_ROWS = 20
MAX_MAGNITUDE = 1e50  # Fourth powers, which robust errors need, must not overflow.


Columns = Mapping[str, pd.Series]


def select(frame: pd.DataFrame, spec: Spec) -> Sample:
    """`spec` has been through `match_names`, and `frame` holds the columns that it uses."""
    frame = frame.reset_index(drop=True)
    columns = {name: _typed(tidy(frame[name]), spec) for name in frame.columns}
    inside = np.ones(len(frame), bool)
    for name, wanted in spec.subset.items():
        inside &= _matches(columns[name], wanted)
    unusable = {name: column.isna().to_numpy() & inside for name, column in columns.items()}
    if spec.weights:
        unusable[spec.weights] |= (columns[spec.weights] == 0).to_numpy() & inside
    dropped = {name: int(mask.sum()) for name, mask in unusable.items() if mask.any()}
    rows = np.flatnonzero(inside & ~np.any(list(unusable.values()), axis=0))
    _require_rows(len(rows), len(frame), dropped and f" Values are missing in {quoted(dropped)}.")
    columns = _take(columns, rows)
    effects = _find_effects(columns, spec)
    alone = singletons([each.level for each in effects]) if effects else np.zeros(len(rows), bool)
    if alone.any():
        kept, names = np.flatnonzero(~alone), quoted(effect.name for effect in effects)
        cause = f" {alone.sum():,} are alone in their level of the fixed effects {names}."
        _require_rows(len(kept), len(frame), cause)
        rows, columns, effects = rows[kept], _take(columns, kept), [e.take(kept) for e in effects]
    clusters = [_codes(columns, name) for name in spec.cluster_names]
    absorbed = {name for effect in effects for name in effect.controls}
    categories, dummies = _discrete(columns, [c for c in spec.controls if c not in absorbed], spec)
    effects += list(rare_levels(categories, dummies, clusters, effects))

    values, levels, notes = {}, {}, []
    model = {spec.outcome, *spec.treatments, *spec.instruments, *spec.controls}
    for name in (name for name in frame.columns if name in model):
        column = columns[name]
        if is_text(column) or name in spec.categorical:
            codes, labels = pd.factorize(column, sort=True)
            values[name] = codes.astype(float)
            levels[name] = [label(level) for level in labels]
            if name not in (*spec.categorical, *absorbed):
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
        clusters=clusters,
        effects=effects,
        folds=pd.factorize(columns[spec.fold_column], sort=True)[0] if spec.fold_column else None,
        rows_in_data=len(frame),
        rows_outside_subset=int((~inside).sum()),
        rows_singleton=int(alone.sum()),
        dropped_by_column=dropped,
        notes=notes,
    )
    _check_split(sample, spec)
    return sample


def _require_rows(usable: int, rows: int, cause: object) -> None:
    if usable < MIN_ROWS:
        raise ProblemError(
            "too_few_rows",
            f"Too few rows: {usable} of {rows} are usable, and a job needs at least "
            f"{MIN_ROWS}.{cause or ''}",
        )


def _take(columns: Columns, rows: Index) -> dict[str, pd.Series]:
    return {name: c.iloc[rows] if len(rows) < len(c) else c for name, c in columns.items()}


def _codes(columns: Columns, name: str) -> Index:
    """Of a column or a combination of columns, in order of appearance."""
    first, *others = (pd.factorize(columns[part])[0] for part in parts(name, columns))
    return group([first, *others], len(first)) if others else first


def _find_effects(columns: Columns, spec: Spec) -> list[FixedEffect]:
    listed = [
        FixedEffect(name, _codes(columns, name), controls=(name,) * (name in spec.controls))
        for name in spec.fixed_effects
    ]
    others = [name for name in spec.controls if name not in spec.fixed_effects]
    clusters = [_codes(columns, name) for name in spec.cluster_names]
    return [*listed, *large_categories(*_discrete(columns, others, spec), clusters)]


def _discrete(
    columns: Columns, names: list[str], spec: Spec
) -> tuple[dict[str, Index], dict[str, Index]]:
    """The codes of the categories among `names`, and of those with two values."""
    categories, dummies = {}, {}
    for name in (name for name in columns if name in names):
        listed = is_text(columns[name]) or name in spec.categorical
        if listed or len(columns[name].iloc[:100].unique()) <= 2:
            codes, values = pd.factorize(columns[name])
            if len(values) == 2:
                dummies[name] = codes.astype(np.int8)
            elif listed and len(values) > 2:
                categories[name] = codes
    return categories, dummies


def _typed(column: pd.Series, spec: Spec) -> pd.Series:
    if column.name in (spec.outcome, *spec.treatments, spec.weights):
        return as_numbers(column)
    either = (*spec.controls, *spec.instruments, *spec.subset)
    if column.name in either and column.name not in (*spec.categorical, *spec.fixed_effects):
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
    clusters = dict(zip(spec.cluster_names, sample.clusters, strict=True))
    counts = {f"clusters in '{name}'": codes.max() + 1 for name, codes in clusters.items()}
    noun, count = min((counts or {"rows": sample.size}).items(), key=lambda item: item[1])
    if sample.folds is None:
        if count < max(spec.folds, 4):
            raise ProblemError(
                "too_few_clusters" if clusters else "too_few_rows",
                f"Too few {noun}: there are {count}, and a job needs at least 4, and no fewer "
                f"than 'folds', which is {spec.folds}.",
            )
        return
    subject, folds = f"'fold_column' '{spec.fold_column}'", sample.folds.max() + 1
    if not 2 <= folds <= MAX_FOLDS:
        raise ProblemError(
            "bad_folds",
            f"{subject} has {folds} distinct values. It needs 2 to {MAX_FOLDS}, one for each fold.",
        )
    for name in (name for name, codes in clusters.items() if not is_nested(codes, sample.folds)):
        raise ProblemError(
            "bad_folds",
            f"{subject} splits a cluster of '{name}' across folds. Give all the rows of a cluster "
            "one fold, or leave 'fold_column' out.",
        )
    if not all(can_train(np.flatnonzero(sample.folds != at), sample.units) for at in range(folds)):
        raise ProblemError(
            "bad_folds",
            f"{subject} leaves too few {noun} to train on outside one of its folds. Make the "
            "folds more even.",
        )
