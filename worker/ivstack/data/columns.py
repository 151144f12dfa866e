"""A tidy column in a role: as numbers, or as labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivstack.data import dates
from ivstack.data.table import Column
from ivstack.numerics.arrays import Index, Mask
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.resources import ColumnFacts
from ivstack_schemas.spec import Value

TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LOOKS_NUMERIC = r"[-+−(<>]?[$€£¥]?\s?[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s?[%€$£)]?"

_STRAY = r"""[.,;:!?'"’“”]+(?!\d)"""
_JOINED = r"(?<=[^\W\d])[-_](?=[^\W\d])"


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
    if column.facts.levels is not None:
        return True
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
    labels = [unicodedata.normalize("NFC", each) for each in distinct.tolist()]
    if labels != distinct.tolist():
        values = pd.Series(pd.array(labels, str).take(codes, allow_fill=True), name=values.name)
    if not case_sensitive and len({*map(_loosely, labels)}) < len({*labels}):
        seen: dict[str, str] = {}
        for each in values.value_counts().index:
            if (usual := seen.setdefault(_loosely(each), each)) != each:
                reason = (
                    f"which other rows spell '{usual[:50]}', in another letter case, spacing or "
                    "punctuation. Spell them alike, or list the column in 'case_sensitive' to keep "
                    "them apart"
                )
                refuse_cell(values, values == each, reason)
    return values


def _loosely(text: str) -> str:
    """Signs that can carry meaning stay, as in A-, <5 and 1.1."""
    bare = re.sub(_STRAY, "", re.sub(_JOINED, " ", unicodedata.normalize("NFKC", text).casefold()))
    return " ".join(bare.split()) or text


def as_codes(labels: pd.Series, facts: ColumnFacts) -> tuple[Index, list[str]]:
    """Each row's level, and the levels' names. A saved category keeps its order. Other numerals are
    in the order of their numbers, so that it does not matter whether a file stores them as text."""
    codes, distinct = pd.factorize(labels, sort=True)
    if not is_text(labels):
        names = map(dates.iso if facts.type == "date" else label, distinct)
        return codes, [facts.value_labels.get(name, name) for name in names]
    saved = {name: at for at, name in enumerate(facts.levels or [])}
    places = distinct.map(saved) if saved else pd.to_numeric(distinct, errors="coerce")
    order = np.argsort(np.asarray(places, float), kind="stable")
    return np.argsort(order)[codes], distinct[order].tolist()


def matching(
    labels: pd.Series, wanted: Sequence[Value], field: str | None, facts: ColumnFacts
) -> Mask:
    """The rows with one of the values that the spec's `field`, or a test, asks for."""
    distinct, dated, text = labels.dropna().unique().tolist(), facts.type == "date", is_text(labels)
    by_label, by_number = {each for each in distinct if text}, defaultdict(list)
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce").tolist() if text else distinct
    for number, each in zip(numbers, distinct, strict=True):
        by_number[number].append(each)
    meant: dict[Value, Value] = {word: float(code) for code, word in facts.value_labels.items()}
    chosen: list[object] = []
    for value in wanted:
        found = list(by_label & {label(value)})
        if not found and not (text and isinstance(value, str) and not dated):
            found = by_number[_number(meant.get(label(value), value), dated)]
        if not found:
            asker = f"'{field}'" if field else "The test"
            hint = " Write a date as 2020-12-31." if dated else ""
            raise ProblemError(
                "unknown_value",
                f"{asker} asks for {quoted([label(value)])} in column '{labels.name}', but no "
                f"row has that value.{hint}",
                field=field,
            )
        chosen += found
    return labels.isin(chosen).to_numpy(bool)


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
