"""What a column holds: numbers or categories."""

from contextlib import suppress
from string import ascii_lowercase

import numpy as np
import pandas as pd

from ivstack.arrays import Mask
from ivstack.data.naming import repeated
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.resources import Column

MISSING = ["", ".", "na", "n/a", "nan", "null", "#n/a", "<na>"]
MISSING += [f".{letter}" for letter in ascii_lowercase]  # Stata's and SAS's special codes.
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LOOKS_NUMERIC = r"[-+−(<>]?[$€£¥]?\s?[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s?[%€$£)]?"


def tidy_table(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.empty:
        raise ProblemError(
            "empty_data", "The data are empty: there must be column names and rows under them."
        )
    names = [" ".join(str(name).split()) for name in frame.columns]
    if twice := repeated(names):
        raise ProblemError(
            "duplicate_column",
            f"Duplicate column name {quoted(twice[:5])}. Give each its own name.",
        )
    frame = frame.set_axis(names, axis=1).reset_index(drop=True)
    return pd.DataFrame({name: tidy(frame[name]) for name in names}, copy=False)


def tidy(column: pd.Series) -> pd.Series:
    """`column` as numbers or as trimmed text. Missing markers become missing, yes and no 1 and 0.

    Numerals stored as text stay text: they may be the codes of categories.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.map(label, na_action="ignore").astype(object)
    column = column.infer_objects()
    if column.dtype.kind in "iuf":
        return column if isinstance(column.dtype, np.dtype) else column.astype(float)
    if column.dtype.kind == "b":
        return column.astype(float)
    codes, distinct = pd.factorize(column)
    text = pd.Series(distinct).astype(str).str.strip()
    text = text.mask(text.str.lower().isin(MISSING))
    present = text.notna()
    if (truth := text.str.lower().map(TRUTH))[present].notna().all():
        text = truth.astype(float)
    elif pd.api.types.infer_dtype(distinct[present.to_numpy()]) != "string":
        with suppress(ValueError):  # Numbers among the cells make numerals numbers too.
            text = text.astype(float)
    return pd.Series(text.array.take(codes, allow_fill=True), index=column.index, name=column.name)


def label(value: object) -> str:
    return str(value).strip().removesuffix(".0")


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf"


def summarize(frame: pd.DataFrame) -> list[Column]:
    """`frame` has tidy columns."""
    return [
        Column(
            name=name,
            type="text" if is_text(column) else "numeric",
            missing=column.isna().sum(),
            distinct=column.nunique(),
        )
        for name, column in frame.items()
    ]


def as_numbers(column: pd.Series, advice: str = "") -> pd.Series:
    """A tidy column as numbers, refusing the first cell that is not one."""
    if not is_text(column):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    refuse_cell(
        column,
        (numbers.isna() & column.notna()).to_numpy(),
        f"which is not a number. Correct that cell or leave it empty{advice}.",
    )
    return numbers


def as_numbers_or_categories(column: pd.Series) -> pd.Series:
    """A tidy column that the spec does not declare categorical. It stays text only if it is words
    or whole-number codes: a numeric column with a stray cell must not pass for a category."""
    if not is_text(column):
        return column
    counts = column.value_counts()
    labels = counts.index.to_series()
    numeric = labels.str.fullmatch(_LOOKS_NUMERIC)
    if labels.str.fullmatch(r"-?\d+").all():
        if len(labels) > len(column) / 3:
            raise ProblemError(
                "bad_value",
                f"Column '{column.name}' holds {len(labels):,} different whole numbers, stored as "
                "text. Store them as numbers, or list the column in 'categorical'.",
            )
        return column
    if max(numeric.mean(), counts[numeric].sum() / counts.sum()) >= 0.5:
        return as_numbers(column, ", or list the column in 'categorical'")
    variants = labels[labels.str.lower().duplicated()]
    refuse_cell(
        column,
        column.isin(variants).to_numpy(),
        "which other rows spell in another letter case. Spell them alike, or list the column "
        "in 'categorical' to keep them apart.",
    )
    return column


def refuse_cell(column: pd.Series, bad: Mask, reason: str) -> None:
    """Name the first bad cell, if any. The index of `column` counts data rows from 0."""
    if bad.any():
        at = int(bad.argmax())
        raise ProblemError(
            "bad_value",
            f"Column '{column.name}', data row {column.index[at] + 1}, holds "
            f"'{str(column.iloc[at])[:50]}', {reason}",
        )
