"""A grid of text cells as a table: its header found, its blank rows dropped, its numbers read."""

import re
from functools import reduce

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivstack_schemas.problem import ProblemError
from ivstack_service.readers.numerals import decimal_mark, read_numerals
from ivstack_service.readers.source import Source

HEAD_ROWS = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def find_header(rows: list[list[str]]) -> int:
    """The first row that spans the table: a title or a note above it fills fewer cells."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    width = max(map(len, filled), default=0)
    if not width:
        raise ProblemError("empty_data", "The file is empty.")
    header, *rest = (at for at, cells in enumerate(filled) if len(cells) > width / 2)
    for at in rest:  # A wide title is followed by a wider row that holds no numbers either.
        if len(filled[at]) <= len(filled[header]) or any(map(_NUMBER.fullmatch, filled[at])):
            break
        header = at
    if all(map(_NUMBER.fullmatch, filled[header])):
        raise ProblemError(
            "unreadable_file",
            f"The file has no header: row {header + 1} holds only numbers. Put the column names "
            "above the data.",
        )
    return header


def to_frame(
    names: list[str], columns: list[pa.ChunkedArray], source: Source, delimiter: str = ""
) -> pd.DataFrame:
    """`columns` hold the text under the header `names`."""
    for at, column in enumerate(columns):
        columns[at] = pc.utf8_trim_whitespace(column)
    used = [at for at, name in enumerate(names) if name.strip() or pc.max(columns[at]).as_py()]
    if not names[used[0]].strip():  # The row names of R and pandas.
        used = used[1:]
    filled = reduce(pc.or_, (pc.not_equal(columns[at], "") for at in used))
    source.limits.check_shape(pc.sum(filled).as_py() or 0, len(used))
    if not pc.all(filled).as_py():
        columns = [column.filter(filled) for column in columns]
    if not len(columns[0]):
        return pd.DataFrame()
    for column in columns:
        last = column[-1].as_py()
        if _SUMMARY.fullmatch(last) and pc.index(column, last).as_py() == len(column) - 1:
            raise ProblemError(
                "unreadable_file", f"The last row, '{last}', looks like a summary. Remove it."
            )
    headings = [names[at].strip() or f"column_{at + 1}" for at in used]
    mark = decimal_mark([columns[at] for at in used], delimiter)
    values = {
        at: read_numerals(name, columns[at], mark) for at, name in zip(used, headings, strict=True)
    }
    return pd.DataFrame(values, copy=False).set_axis(headings, axis=1)
