"""A grid of text cells as a table: its header found, its blank rows dropped, its numbers read."""

import re
from functools import reduce

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivstack.data.columns import cell_problem
from ivstack.data.table import Column
from ivstack.data.tidying import with_numbers
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ColumnFacts
from ivstack_service.readers.numerals import Numerals
from ivstack_service.readers.source import Found, Upload

HEAD_ROWS = 100
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def find_header(rows: list[list[str]]) -> int:
    """The first row that spans the table: a title or a note above it fills fewer cells."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    width = max(map(len, filled), default=0)
    if not width:
        raise ProblemError("empty_data", "The file is empty.")
    header, *rest = (at for at, cells in enumerate(filled) if len(cells) > width / 2)
    for at in rest:  # A wide title is followed by a wider row that holds no numbers either.
        if len(filled[at]) <= len(filled[header]) or any(map(NUMBER.fullmatch, filled[at])):
            break
        header = at
    if all(map(NUMBER.fullmatch, filled[header])):
        raise ProblemError(
            "unreadable_file",
            f"The file has no header: row {header + 1} holds only numbers. Put the column names "
            "above the data.",
        )
    return header


def read_grid(
    names: list[str],
    columns: list[pa.ChunkedArray],
    source: Upload,
    delimiter: str = "",
    typed: pd.DataFrame | None = None,
) -> Found:
    """`columns` hold the text under the header `names`. `typed` holds a workbook's cells that are
    not text, which are kept as they are."""
    for at, column in enumerate(columns):
        columns[at] = pc.utf8_trim_whitespace(column)
    used = [at for at, name in enumerate(names) if name.strip() or pc.max(columns[at]).as_py()]
    if not names[used[0]].strip():  # The row names of R and pandas.
        used = used[1:]
    filled = reduce(pc.or_, (pc.not_equal(columns[at], "") for at in used))
    source.limits.check_shape(pc.sum(filled).as_py() or 0, len(used))
    if not pc.all(filled).as_py():
        columns = [column.filter(filled) for column in columns]
        typed = None if typed is None else typed[filled.to_numpy()].reset_index(drop=True)
    if not len(columns[0]):
        return Found([])
    for column in columns:
        last = column[-1].as_py()
        if _SUMMARY.fullmatch(last) and pc.index(column, last).as_py() == len(column) - 1:
            raise ProblemError(
                "unreadable_file", f"The last row, '{last}', looks like a summary. Remove it."
            )
    kept = {} if typed is None else {at: typed[at] for at in used if typed[at].notna().any()}
    numerals = {
        at: Numerals(
            pc.if_else(kept[at].isna().to_numpy(), columns[at], "") if at in kept else columns[at],
            source.reading.missing or [],
        )
        for at in used
    }
    found = []
    for at, each in numerals.items():
        mark = source.reading.decimal or each.mark(list(numerals.values()), delimiter)
        text = columns[at].to_pandas().rename(names[at].strip() or f"column_{at + 1}")
        found.append(_column(text, each, mark, kept.get(at)))
    return Found(found, any(each.has_na and each.is_numeric for each in numerals.values()))


def _column(
    text: pd.Series, numerals: Numerals, mark: str | None, typed: pd.Series | None
) -> Column:
    """A column that fails to be numbers stays text, which will do for labels."""
    kind = "empty" if typed is None else pd.api.types.infer_dtype(typed)
    if typed is not None and kind.startswith("timedelta"):
        stray = numerals.text.notna()
        fault = stray.any() and cell_problem(text, stray, "which is not a duration like the others")
        return Column(text, ColumnFacts(fault=fault)) if fault else Column(typed.rename(text.name))
    if kind not in ("empty", "integer", "floating", "mixed-integer-float"):
        return Column(text)  # Dates and truth values, whose text is exact.
    if not numerals.is_numeric and (typed is None or typed.count() < numerals.text.count()):
        return Column(text)
    if mark is None:
        reason = (
            "and nothing shows whether that mark separates decimals or thousands. Give the "
            "upload's 'decimal'"
        )
        return Column(text, ColumnFacts(fault=cell_problem(text, numerals.is_ambiguous(), reason)))
    numbers = numerals.read(mark)
    if numbers.count() < numerals.text.count():
        stray = numbers.isna() & numerals.text.notna() & (numerals.text.str.lower() != "nan")
        if stray.any():
            reason = "which is not a number. Correct that cell or leave it empty"
            return Column(text, ColumnFacts(fault=cell_problem(text, stray, reason)))
    if typed is not None:
        numbers = typed.astype(float).fillna(numbers.astype(float))
    return with_numbers(Column(text), numbers, text)
