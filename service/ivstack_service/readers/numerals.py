"""Numbers written with a decimal point or a decimal comma, perhaps with their digits grouped."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivstack.data.columns import MISSING, refuse_cell

_SPACES = " '’\u00a0\u202f"
_EITHER_WAY = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_SAMPLED_CELLS = 200_000


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_other(mark)}{_SPACES}]\d{{3}})+"
    pattern = rf"[-+−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return pattern.replace(r"\d", "[0-9]")  # Other scripts' digits are text.


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def decimal_mark(columns: list[pa.ChunkedArray], delimiter: str) -> str | None:
    """The file's decimal mark, by the cells that can be read only one way. None if unknown."""
    rows = _SAMPLED_CELLS // len(columns)
    cells = pa.chunked_array([c for column in columns for c in column[:rows].chunks]).to_pandas()
    point, comma = (cells.str.fullmatch(_pattern(mark)) for mark in ".,")
    either = cells[cells.str.fullmatch(_EITHER_WAY)]
    # Three decimals and no other evidence: go by the mark that is usual with the delimiter.
    usual = "," if delimiter == ";" else "."
    votes = {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
    if not votes[_other(usual)] or delimiter == ",":
        votes[usual] += either.str.contains(usual, regex=False).sum()
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def read_numerals(name: str, cells: pa.ChunkedArray, mark: str | None) -> pd.Series:
    """Numbers if every cell is one or is missing, else text."""
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)
    for kind in (pa.int64(), pa.float64()) if mark == "." else (pa.int64(),):
        with suppress(pa.ArrowInvalid):
            pc.cast(cells[:100], kind)  # A cast fails slowly, so try it on a few cells first.
            return _exact(pc.cast(cells, kind), cells)
    text = cells.to_pandas().rename(name)
    numeric = text.str.fullmatch(_pattern(mark or "."))
    if numeric.sum() < text.count() / 2:
        return text
    if mark is None:
        refuse_cell(
            text,
            text.str.fullmatch(_EITHER_WAY).to_numpy(),
            "and nothing in the file shows whether that mark separates decimals or thousands. "
            "Save the numbers without thousands separators and with a decimal point.",
        )
        mark = "."
    plain = text.str.replace(f"[{_other(mark)}{_SPACES}]", "", regex=True)
    plain = plain.str.replace(mark, ".").str.replace("−", "-")
    if numeric.sum() == text.count():
        return _exact(pc.cast(pa.array(plain), pa.float64()), cells)
    # The column stays text. If it has a stray cell, make that the only one that is no number, so
    # that a job which uses the column is refused with the right row.
    stray = text.notna() & ~numeric & ~text.str.fullmatch(_pattern(_other(mark)))
    return text.mask(numeric, plain) if stray.any() else text


def _exact(numbers: pa.ChunkedArray, cells: pa.ChunkedArray) -> pd.Series:
    """Identifiers too long for double precision stay text, so that no two become one."""
    long = (pc.max(pc.abs(numbers)).as_py() or 0) > 2**53
    digits = long and pc.all(pc.ascii_is_decimal(cells)).as_py()
    return (cells if digits else numbers).to_pandas()
