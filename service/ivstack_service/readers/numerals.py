"""Text cells as numbers, with a decimal point or a decimal comma and perhaps grouped digits.

A column's own cells tell its decimal mark. Only one whose marks all look like 1.234 consults the
rest of the file.
"""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivstack.data.parquet import to_series
from ivstack.data.tidying import MISSING

_SPACES = " '’\u00a0\u202f"
_EITHER_WAY = r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_USUAL = {",": ".", ";": ","}
"""The decimal mark that goes with a delimiter."""

CONVINCING = 10
"""The different decimals that a column needs to turn another's 1.234 into thousands. A few, such
as 1,2 and 2,3, may be lists of answers."""


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_other(mark)}{_SPACES}]\d{{3}})+"
    pattern = rf"[-+−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return pattern.replace(r"\d", "[0-9]")  # Other scripts' digits are text.


def _other(mark: str) -> str:
    return "," if mark == "." else "."


class Numerals:
    def __init__(self, cells: pa.ChunkedArray, missing: Sequence[str]) -> None:
        self._plain, self.has_na = None if missing else _cast(cells), False
        """What the cells are if they all read as they stand, with a decimal point."""
        if self._plain is None:
            listed = pc.is_in(cells, pa.array(missing, cells.type))
            absent = pc.or_(listed, pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)))
            self.has_na = pc.index(cells, "NA").as_py() >= 0
            self._plain = _cast(cells := pc.if_else(absent, None, cells))
        self.text = cells.to_pandas()
        self._look(self.text.iloc[:1000])
        if self._plain is None or (self._plain.dtype.kind == "f" and not self.own_mark):
            self._look(self.text)

    def _look(self, text: pd.Series) -> None:
        counts = text.value_counts()
        labels = counts.index.to_series()
        point, comma = (labels.str.fullmatch(_pattern(mark)) for mark in ".,")
        self._telling = {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
        self._either = labels[labels.str.fullmatch(_EITHER_WAY)]
        self._has_bare = labels.str.fullmatch(r"[-+−]?[0-9]{1,3}").any()
        self.is_numeric = 2 * counts[point | comma].sum() >= counts.sum()

    @property
    def own_mark(self) -> str | None:
        known = self.is_numeric and any(self._telling.values())
        return max(self._telling, key=self._telling.__getitem__) if known else None

    def mark(self, file: Sequence["Numerals"], delimiter: str) -> str | None:
        """None if nothing tells."""
        if self.own_mark or self._either.empty:
            return self.own_mark or "."
        seen, *both = set(self._either.str[-4])
        marks, usual = {each.own_mark for each in file} - {None}, _USUAL.get(delimiter)
        if both:
            return None
        if marks == {seen} or (
            usual == seen and (marks or not self._has_bare) and marks != {_other(seen)}
        ):
            return seen
        other = _other(seen)
        convincing = usual == other or any(
            each._telling[other] >= CONVINCING for each in file if each.own_mark
        )
        return other if marks == {other} and convincing else None

    def is_ambiguous(self) -> pd.Series:
        return self.text.isin(self._either)

    def read(self, mark: str) -> pd.Series:
        """Missing where a cell is no number."""
        if self._plain is not None and (mark == "." or self._plain.dtype.kind == "i"):
            return self._plain
        plain = self.text.where(self.text.str.fullmatch(_pattern(mark)))
        plain = plain.str.replace(f"[{_other(mark)}{_SPACES}]", "", regex=True)
        plain = plain.str.replace(mark, ".").str.replace("−", "-")
        return pc.cast(pa.array(plain), pa.float64()).to_pandas()


def _cast(cells: pa.ChunkedArray) -> pd.Series | None:
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            pc.cast(cells[:100], kind)  # A cast fails slowly, so try it on a few cells first.
            return to_series(pc.cast(cells, kind))
    return None
