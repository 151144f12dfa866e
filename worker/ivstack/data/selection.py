"""From a table to a `Sample`: its rows chosen and checked."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ivstack.data.columns import as_codes, refuse_cell
from ivstack.data.finding import Finder
from ivstack.data.folds import can_train
from ivstack.data.groups import subgroups
from ivstack.data.roles import Typed, type_columns
from ivstack.data.sample import Sample
from ivstack.data.table import Column
from ivstack.numerics.arrays import Index, Vector, group, is_nested, renumber
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import LEAST_CLUSTERS, LEAST_ROWS, MANY_DROPPED
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.resources import ColumnFacts
from ivstack_schemas.spec import MAX_FOLDS, Absorbed, Spec, parts

MAX_MAGNITUDE = 1e50  # Fourth powers, which robust errors need, must not overflow.


@dataclass(frozen=True)
class Selection:
    """The complete rows that the filter keeps."""

    columns: Mapping[str, Column]
    total: int
    rows: Index
    typed: Typed
    """In these rows alone."""
    clusters: list[Index]
    counts: dict[str, Any]

    def within(self, kept: Index, **counts: int) -> "Selection":
        """The rows that can be compared with others in their levels of the fixed effects."""
        counts |= self.counts | {"rows_singleton": len(self.rows) - len(kept)}
        clusters, typed = [renumber(each[kept])[1] for each in self.clusters], self.typed.take(kept)
        return replace(self, rows=self.rows[kept], typed=typed, clusters=clusters, counts=counts)

    def codes(self, name: str) -> Index:
        """The levels of a column, or of a combination of columns."""
        labels = self.typed.labels
        first, *others = (pd.factorize(labels[part])[0] for part in parts(name, labels))
        return group([first, *others], len(first)) if others else first

    def grouping(self, entry: str, controls: Container[str]) -> Grouping:
        """That of an entry in the spec's `fixed_effects`."""
        effect = Absorbed.of(entry, self.columns)
        name = "^".join(effect.parts)
        slopes = {n: finite(self.typed.numbers[n]) for n in effect.slopes}
        own = (name,) if effect.intercept and name in controls else ()
        return Grouping(name, self.codes(name), "", own, slopes=slopes, intercept=effect.intercept)

    def discrete(self, names: Container[str]) -> tuple[dict[str, Index], dict[str, Index]]:
        """The codes of those that are categories, and of those that have two values."""
        categories, dummies = dict[str, Index](), dict[str, Any]()
        for name in (name for name in self.columns if name in names):
            if name in self.typed.categories:
                codes, values = pd.factorize(self.typed.labels[name])
                if len(values) > 1:
                    (dummies if len(values) == 2 else categories)[name] = codes
            elif len(self.typed.numbers[name].iloc[:100].unique()) <= 2:
                values = self.typed.numbers[name].to_numpy(float)
                others = values != values[0]
                if others.any() and np.ptp(values[others]) == 0:
                    dummies[name] = others.view(np.int8)
        return categories, dummies


def select(columns: Mapping[str, Column], where: Vector | None, spec: Spec) -> Selection:
    """`columns` are those that the resolved `spec` uses, and `where` is its filter's value."""
    typed, total = type_columns(columns, spec), len(columns[spec.outcome].values)
    inside = np.ones(total, bool) if where is None else where == 1
    for name, wanted in spec.subset.items():
        inside &= Finder(typed.labels[name], columns[name].facts).among(wanted, "subset")
    unusable = {name: c.values.isna().to_numpy() & inside for name, c in columns.items()}
    gaps = {n: unusable[n] for n in columns.keys() - spec.besides_controls(columns)}
    if spec.missing_controls == "keep":
        unusable = {name: mask for name, mask in unusable.items() if name not in gaps}
    if spec.weights:
        unusable[spec.weights] |= typed.numbers[spec.weights].isin([0]).to_numpy(bool) & inside
    dropped = {name: int(mask.sum()) for name, mask in unusable.items() if mask.any()}
    rows, kept = np.flatnonzero(inside & ~np.any(list(unusable.values()), axis=0)), inside.sum()
    cause = f" The filter keeps {kept:,}." if kept < total else ""
    cause += f" Values are missing or undefined in {quoted(dropped)}." if dropped else ""
    field = "where" if kept < LEAST_ROWS <= total and spec.where else None
    require_rows(len(rows), total, cause, field)
    if where is not None and (lost := np.isnan(where).sum()):
        typed.notes.append(
            f"The filter left out {lost:,} rows in which it is missing or undefined."
        )
    others = np.any([mask for name, mask in unusable.items() if name not in gaps], axis=0)
    if (lost := kept - others.sum() - len(rows)) > MANY_DROPPED * kept:
        typed.notes.append(
            f"{lost:,} rows, or {lost / kept:.0%}, were dropped only because a control is missing. "
            """To keep them, set "missing_controls" to "keep"."""
        )
    counts = {"rows_dropped": kept - len(rows), "rows_outside_subset": total - kept}
    counts["rows_dropped_by_column"] = dropped
    typed = typed.take(rows).filled([name for name in gaps if gaps[name][rows].any()])
    chosen = Selection(columns, total, rows, typed, [], counts)
    return replace(chosen, clusters=list(map(chosen.codes, spec.cluster_names)))


def sample_of(
    chosen: Selection, fixed_effects: list[Grouping], spec: Spec, like: Sample | None = None
) -> Sample:
    """It shares the arrays of a sample that it is `like` in all but the outcome."""
    columns, size, typed = chosen.columns, len(chosen.rows), chosen.typed
    declared = {*spec.categorical, *(n for e in fixed_effects if e.whole for n in e.controls)}
    values, levels, notes = {}, dict[str, list[str]](), list(typed.notes)
    model = {
        spec.outcome,
        *spec.treatments,
        *spec.instruments,
        *spec.controls,
        spec.running,
        spec.time,
    }
    for name in (name for name in columns if name in model):
        if like and name in like.values and name != spec.outcome:
            values[name] = like.values[name]
            levels |= {name: like.levels[name]} if name in like.levels else {}
        elif name in typed.categories:
            codes, levels[name] = as_codes(typed.labels[name], columns[name].facts)
            values[name] = codes.astype(float)
        else:
            values[name] = finite(typed.numbers[name])
        if name in levels and name not in declared:
            notes.append(f"'{name}' is text, so it is a category with {len(levels[name])} levels.")
        if name not in spec.controls and np.ptp(values[name]) == 0:
            raise ProblemError(
                "constant_column",
                f"Column '{name}' is constant in the rows used, and its role needs it to vary.",
            )
    by = subgroups(typed.labels[spec.by], columns[spec.by].facts) if spec.by else (None, [])
    sample = Sample(
        rows=like.rows if like else chosen.rows,
        values=values,
        levels=levels,
        weights=like.weights if like else _weights(chosen, spec.weights),
        clusters=chosen.clusters,
        labelled=typed.labels,
        dates={name for name, column in columns.items() if column.facts.type == "date"},
        fixed_effects=fixed_effects,
        folds=as_codes(typed.labels[spec.fold_column], ColumnFacts())[0]
        if spec.fold_column
        else None,
        by_level=by[0],
        by_values=by[1],
        labels={name: c.facts.label for name, c in columns.items() if c.facts.label},
        rows_in_data=chosen.total,
        counts=chosen.counts | {"rows_used": size},
        notes=notes,
    )
    _check_split(sample, spec)
    return sample


def require_rows(usable: int, rows: int, cause: str, field: str | None = None) -> None:
    if usable < LEAST_ROWS:
        raise ProblemError(
            "too_few_rows",
            f"Too few rows: {usable} of {rows} are usable, and a job needs at least "
            f"{LEAST_ROWS}.{cause}",
            field=field,
        )


def finite(column: pd.Series) -> Vector:
    values = column.to_numpy(float)
    refuse_cell(
        column,
        np.abs(values) > MAX_MAGNITUDE,
        f"which is infinite or beyond {MAX_MAGNITUDE:g}. Correct that cell or leave it empty",
    )
    return values


def _weights(chosen: Selection, name: str | None) -> Vector:
    if not name:
        return np.ones(len(chosen.rows))
    weights = finite(column := chosen.typed.numbers[name])
    refuse_cell(column, weights < 0, "but weights cannot be negative")
    return weights / weights.mean()


def _check_split(sample: Sample, spec: Spec) -> None:
    clusters = dict(zip(spec.cluster_names, sample.clusters, strict=True))
    counts = {f"clusters in '{name}'": codes.max() + 1 for name, codes in clusters.items()}
    noun, count = min((counts or {"rows": sample.size}).items(), key=lambda item: item[1])
    if sample.folds is None:
        if count < max(spec.folds or 0, LEAST_CLUSTERS):
            raise ProblemError(
                "too_few_clusters" if clusters else "too_few_rows",
                f"Too few {noun}: there are {count}, and a job needs at least {LEAST_CLUSTERS}"
                + (f", and no fewer than 'folds', which is {spec.folds}." if spec.folds else "."),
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
