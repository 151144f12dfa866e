"""A tidy column in a role: as numbers, or as labels."""

import re
import unicodedata

import numpy as np
import pandas as pd

from ivstack.data import dates
from ivstack.data.table import Column
from ivstack.numerics.arrays import Index, Mask
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ColumnFacts

TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WHOLE = re.compile(r"-?[0-9]+")
_LOOKS_NUMERIC = re.compile(
    r"[-+−(<>]?[$€£¥]?\s?[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s?[%€$£)]?"
)

_STRAY = r"""[.,;:!?'"’“”]+(?!\d)"""
_JOINED = r"[-_](?<=[^\W\d].)(?=[^\W\d])"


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
    labels = counts.index.tolist()
    if not all(map(_WHOLE.fullmatch, labels)):
        numeric = np.array([bool(_LOOKS_NUMERIC.fullmatch(each)) for each in labels])
        return max(numeric.mean(), np.average(numeric, weights=counts.to_numpy())) < 0.5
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
    if not case_sensitive and len({*(loose := _loosely(labels))}) < len({*labels}):
        seen, key = dict[str, str](), dict(zip(labels, loose, strict=True))
        for each in values.value_counts().index:
            if (usual := seen.setdefault(key[each], each)) != each:
                reason = (
                    f"which other rows spell '{usual[:50]}', in another letter case, spacing or "
                    "punctuation. Spell them alike, or list the column in 'case_sensitive' to keep "
                    "them apart"
                )
                refuse_cell(values, values == each, reason)
    return values


def _loosely(labels: list[str]) -> list[str]:
    """Signs that can carry meaning stay, as in A-, <5 and 1.1."""
    text = unicodedata.normalize("NFKC", "\0".join(each.replace("\0", " ") for each in labels))
    bare = re.sub(_STRAY, "", re.sub(_JOINED, " ", text.casefold())).split("\0")
    return [" ".join(each.split()) or own for each, own in zip(bare, labels, strict=False)]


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


def cell_problem(values: pd.Series, bad: Mask | pd.Series, reason: str) -> str:
    """Names the first bad cell. The index of `values` counts data rows from 0."""
    at = int(np.argmax(bad))
    return f"data row {values.index[at] + 1}, holds '{str(values.iloc[at])[:50]}', {reason}"


def refuse_cell(values: pd.Series, bad: Mask | pd.Series, reason: str) -> None:
    if bad.any():
        detail = f"Column '{values.name}', {cell_problem(values, bad, reason)}."
        raise ProblemError("bad_value", detail)
