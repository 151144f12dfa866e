"""From a table to a `Sample`: its rows chosen and checked."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ivstack.arrays import Index, Vector, group, is_nested, renumber
from ivstack.data.columns import as_codes, matching, refuse_cell
from ivstack.data.effects import FixedEffect, large_categories, rare_levels, singletons
from ivstack.data.folds import can_train
from ivstack.data.groups import Groups
from ivstack.data.roles import type_columns
from ivstack.data.sample import Sample
from ivstack.data.table import Column
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import MAX_FOLDS, Spec, parts

MIN_ROWS = 20
MAX_MAGNITUDE = 1e50  # Fourth powers, which robust errors need, must not overflow.


Columns = Mapping[str, pd.Series]


def select(columns: Mapping[str, Column], where: Vector | None, spec: Spec) -> Sample:
    """`spec` has been through `match_names`, `columns` are those that it uses, and `where` is its
    filter's value."""
    typed, total = type_columns(columns, spec), len(columns[spec.outcome].values)
    dated = {name for name, column in columns.items() if column.facts.type == "date"}
    inside = np.ones(total, bool) if where is None else where == 1
    for name, wanted in spec.subset.items():
        inside &= matching(typed.labels[name], wanted, "subset", name in dated)
    unusable = {name: c.values.isna().to_numpy() & inside for name, c in columns.items()}
    if spec.weights:
        unusable[spec.weights] |= typed.numbers[spec.weights].isin([0]).to_numpy(bool) & inside
    dropped = {name: int(mask.sum()) for name, mask in unusable.items() if mask.any()}
    rows = np.flatnonzero(inside & ~np.any(list(unusable.values()), axis=0))
    cause = f" The filter keeps {inside.sum():,}." * (not inside.all())
    cause += f" Values are missing or undefined in {quoted(dropped)}." * bool(dropped)
    _require_rows(
        len(rows),
        total,
        cause,
        "where" if inside.sum() < MIN_ROWS <= total and spec.where else None,
    )
    numbers, labels = _take(typed.numbers, rows), _take(typed.labels, rows)

    def discrete(skipped: Container[str]) -> tuple[dict[str, Index], dict[str, Index]]:
        names = [name for name in columns if name in spec.controls and name not in skipped]
        return _discrete({n: numbers.get(n, labels.get(n)) for n in names}, typed.categories)

    clusters = [_codes(labels, name) for name in spec.cluster_names]
    effects = [
        FixedEffect(name, _codes(labels, name), controls=(name,) * (name in spec.controls))
        for name in spec.fixed_effects
    ]
    large = list(large_categories(*discrete(spec.fixed_effects), clusters))
    if spec.traits.has_arms:
        _refuse_small_groups(large, clusters, spec)
    else:
        effects += large
    alone = singletons([each.level for each in effects]) if effects else np.zeros(len(rows), bool)
    if alone.any():
        kept, names = np.flatnonzero(~alone), quoted(effect.name for effect in effects)
        cause = f" {alone.sum():,} are alone in their level of the fixed effects {names}."
        _require_rows(len(kept), total, cause)
        rows, numbers, labels = rows[kept], _take(numbers, kept), _take(labels, kept)
        effects, clusters = (
            [e.take(kept) for e in effects],
            [renumber(c[kept])[1] for c in clusters],
        )
    absorbed = {name for effect in effects for name in effect.controls}
    if not spec.traits.has_arms:
        effects += list(rare_levels(*discrete(absorbed), clusters, effects))

    values, levels, notes = {}, {}, list(typed.notes)
    if where is not None and (unknown := np.isnan(where).sum()):
        notes.append(f"The filter left out {unknown:,} rows in which it is missing or undefined.")
    model = {spec.outcome, *spec.treatments, *spec.instruments, *spec.controls}
    for name in (name for name in columns if name in model):
        if name in typed.categories:
            codes, levels[name] = as_codes(labels[name], name in dated)
            values[name] = codes.astype(float)
            if name not in (*spec.categorical, *absorbed):
                notes.append(
                    f"'{name}' is text, so it is a category with {codes.max() + 1} levels."
                )
        else:
            values[name] = _finite(numbers[name])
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
        weights=_weights(numbers[spec.weights]) if spec.weights else np.ones(len(rows)),
        clusters=clusters,
        effects=effects,
        folds=as_codes(labels[spec.fold_column])[0] if spec.fold_column else None,
        groups=Groups.of(labels[spec.by], spec.by in dated) if spec.by else None,
        labels={name: c.facts.label for name, c in columns.items() if c.facts.label},
        rows_in_data=total,
        rows_outside_subset=int((~inside).sum()),
        rows_singleton=int(alone.sum()),
        dropped_by_column=dropped,
        notes=notes,
    )
    _check_split(sample, spec)
    return sample


def _refuse_small_groups(large: list[FixedEffect], clusters: list[Index], spec: Spec) -> None:
    """K levels left to the learners bias the estimate by about K/n, beside an error of 1/√n."""
    for effect in large:
        if any(is_nested(effect.level, each) for each in clusters):
            reason = "they lie within the clusters"
        elif effect.levels**2 > len(effect.level):
            reason = "they have too few rows each"
        else:
            continue
        raise ProblemError(
            "wrong_model",
            f"The {effect.levels:,} levels of '{effect.name}' would have to be absorbed as fixed "
            f"effects, because {reason}, and the model '{spec.model}' cannot absorb any. For this "
            f"design, use '{spec.traits.linear}'.",
        )


def _require_rows(usable: int, rows: int, cause: str, field: str | None = None) -> None:
    if usable < MIN_ROWS:
        raise ProblemError(
            "too_few_rows",
            f"Too few rows: {usable} of {rows} are usable, and a job needs at least "
            f"{MIN_ROWS}.{cause}",
            field=field,
        )


def _take(columns: Columns, rows: Index) -> dict[str, pd.Series]:
    return {name: c.iloc[rows] if len(rows) < len(c) else c for name, c in columns.items()}


def _codes(columns: Columns, name: str) -> Index:
    """Of a column or a combination of columns, in order of appearance."""
    first, *others = (pd.factorize(columns[part])[0] for part in parts(name, columns))
    return group([first, *others], len(first)) if others else first


def _discrete(columns: Columns, listed: set[str]) -> tuple[dict[str, Index], dict[str, Index]]:
    """The codes of the categories, which are `listed`, and of the columns with two values."""
    categories, dummies = dict[str, Index](), dict[str, Any]()
    for name, column in columns.items():
        if name in listed:
            codes, values = pd.factorize(column)
            if len(values) > 1:
                (dummies if len(values) == 2 else categories)[name] = codes
        elif len(column.iloc[:100].unique()) <= 2:
            values = column.to_numpy(float)
            others = values != values[0]
            if others.any() and np.ptp(values[others]) == 0:
                dummies[name] = others.view(np.int8)
    return categories, dummies


def _finite(column: pd.Series) -> Vector:
    values = column.to_numpy(float)
    refuse_cell(
        column,
        np.abs(values) > MAX_MAGNITUDE,
        f"which is infinite or beyond {MAX_MAGNITUDE:g}. Correct that cell or leave it empty",
    )
    return values


def _weights(column: pd.Series) -> Vector:
    weights = _finite(column)
    refuse_cell(column, weights < 0, "but weights cannot be negative")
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
