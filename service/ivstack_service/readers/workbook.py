"""Excel and OpenDocument workbooks."""

from datetime import time
from zipfile import ZipFile, is_zipfile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum

from ivstack.data.columns import label
from ivstack.thresholds import LEAST_ROWS
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_service.readers.grid import HEAD_ROWS, find_header, read_grid
from ivstack_service.readers.source import Found, Upload


def read(source: Upload) -> Found:
    if is_zipfile(source.path):
        with ZipFile(source.path) as archive:
            source.limits.check_decompressed(sum(member.file_size for member in archive.infolist()))
    with source.path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if source.reading.sheet and source.reading.sheet not in names:
        raise ProblemError(
            "sheet_needed",
            f"There is no 'sheet' '{source.reading.sheet}'. Choose among: {quoted(names)}.",
        )
    wanted = [source.reading.sheet] if source.reading.sheet else names
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > LEAST_ROWS and sheet.width >= 3] or filled
    if not tables:
        return Found([])
    if len(tables) > 1:
        raise ProblemError(
            "sheet_needed",
            f"Several sheets hold data: {quoted(sheet.name for sheet in tables)}. Name one in "
            "'sheet'.",
        )
    source.limits.check_shape(tables[0].height - HEAD_ROWS, tables[0].width)
    rows = tables[0].to_python()
    header = find_header([list(map(label, row)) for row in rows[:HEAD_ROWS]])
    cells = list(zip(*rows[header + 1 :], strict=True))
    if not cells:
        return Found([])
    text = [pa.chunked_array([list(map(label, column))]) for column in cells]
    typed = {at: list(map(_typed, each)) for at, each in enumerate(cells)}
    return read_grid(
        list(map(label, rows[header])), text, source, typed=pd.DataFrame(typed, dtype=object)
    )


def _typed(cell: object) -> object:
    """A workbook shows a duration of under a day as a time."""
    if isinstance(cell, time):
        return pd.Timedelta(str(cell))
    return None if isinstance(cell, str) else cell
