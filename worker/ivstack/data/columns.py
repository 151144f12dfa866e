"""A tidy column in a role: as numbers, or as labels."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivstack.data import dates
from ivstack.data.table import Column
from ivstack.numerics.arrays import Index, Mask
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Value

TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LOOKS_NUMERIC = r"[-+−(<>]?[$€£¥]?\s?[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s?[%€$£)]?"


def label(value: object) -> str:
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return unicodedata.normalize("NFC", str(value)).strip()


def is_text(values: pd.Series) -> bool:
    return values.dtype.kind not in "iuf"


def usable(column: Column) -> list[str]:
    """Refuses a column that no job can use, and gives the note on what was assumed about it."""
    name, facts = column.values.name, column.facts
    if facts.type == "other":
        raise ProblemError("bad_value", f"Column '{name}' {facts.fault}")
    return [f"In '{name}', {facts.assumption}."] if facts.assumption else []


def as_numbers(column: Column, advice: str = "") -> pd.Series:
    """Refuses the first cell that is not one."""
    values = column.values
    if column.facts.fault:
        raise ProblemError("bad_value", f"Column '{values.name}', {column.facts.fault}{advice}.")
    if not is_text(values):
        return values
    stray = pd.to_numeric(values, errors="coerce").isna() & values.notna()
    refuse_cell(
        values, stray, f"which is not a number. Correct that cell or leave it empty{advice}"
    )
    return values.astype(float)


def is_category(column: Column) -> bool:
    """Whether a column is a category although the spec does not say so. It must hold words or
    whole-number codes, since a numeric column with a stray cell must not pass for one."""
    if not is_text(column.values) or column.facts.fault:
        return False
    counts = column.values.value_counts()
    labels = counts.index.to_series()
    if not labels.str.fullmatch(r"-?\d+").all():
        numeric = labels.str.fullmatch(_LOOKS_NUMERIC)
        return max(numeric.mean(), counts[numeric].sum() / counts.sum()) < 0.5
    if len(labels) > len(column.values) / 3:
        raise ProblemError(
            "bad_value",
            f"Column '{column.values.name}' holds {len(labels):,} different whole numbers, stored "
            "as text. Store them as numbers, or list the column in 'categorical'.",
        )
    return True


def as_labels(column: Column, case_sensitive: bool) -> pd.Series:
    """Values that are equal just when their cells were, but for padding and Unicode form."""
    values = column.values if column.written is None else column.written.rename(column.values.name)
    if not is_text(values):
        return values
    codes, distinct = pd.factorize(values)
    labels = pd.Series(distinct, dtype=str).str.normalize("NFC")
    unique = labels.drop_duplicates()
    values = pd.Series(labels.array.take(codes, allow_fill=True), name=values.name)
    loose = unique.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True)
    if not case_sensitive and loose.duplicated().any():
        refuse_cell(
            values,
            values.isin(unique[loose.duplicated()]),
            "which other rows spell in another letter case or spacing. Spell them alike, or list "
            "the column in 'case_sensitive' to keep them apart",
        )
    return values


def as_codes(labels: pd.Series, dated: bool = False) -> tuple[Index, list[str]]:
    """Each row's level, and the levels' names. Numerals are in the order of their numbers, so
    that it does not matter whether a file stores them as text."""
    codes, distinct = pd.factorize(labels, sort=True)
    if not is_text(labels):
        return codes, list(map(dates.iso if dated else label, distinct))
    order = np.argsort(np.asarray(pd.to_numeric(distinct, errors="coerce"), float), kind="stable")
    return np.argsort(order)[codes], list(distinct[order])


def matching(labels: pd.Series, wanted: Sequence[Value], field: str | None, dated: bool) -> Mask:
    """The rows with one of the values that the spec's `field`, or a test, asks for."""
    distinct = pd.Series(labels.dropna().unique())
    numbers = pd.to_numeric(distinct, errors="coerce")
    chosen = []
    for value in wanted:
        found = distinct[distinct == label(value)] if is_text(labels) else distinct[:0]
        if found.empty and not (is_text(labels) and isinstance(value, str) and not dated):
            found = distinct[numbers == _number(value, dated)]
        if found.empty:
            asker = f"'{field}'" if field else "The test"
            hint = " Write a date as 2020-12-31." if dated else ""
            raise ProblemError(
                "unknown_value",
                f"{asker} asks for {quoted([label(value)])} in column '{labels.name}', but no "
                f"row has that value.{hint}",
                field=field,
            )
        chosen.append(found)
    return labels.isin(pd.concat(chosen)).to_numpy(bool)


def _number(value: Value, dated: bool) -> float:
    if not isinstance(value, str):
        return value
    if dated:
        found = dates.readings(pd.Series([value.strip()]))
        return found[0].item() if len(found) == 1 else np.inf
    if value.strip().removeprefix("-").isdecimal():
        return int(value)
    try:
        return float(TRUTH.get(value.strip().lower(), value))
    except ValueError:
        return np.inf


def cell_problem(values: pd.Series, bad: Mask | pd.Series, reason: str) -> str:
    """Names the first bad cell. The index of `values` counts data rows from 0."""
    at = int(np.argmax(bad))
    return f"data row {values.index[at] + 1}, holds '{str(values.iloc[at])[:50]}', {reason}"


def refuse_cell(values: pd.Series, bad: Mask | pd.Series, reason: str) -> None:
    if bad.any():
        detail = f"Column '{values.name}', {cell_problem(values, bad, reason)}."
        raise ProblemError("bad_value", detail)
