"""Excel and OpenDocument workbooks."""

from zipfile import ZipFile, is_zipfile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum

from ivstack.data.columns import label
from ivstack.data.selection import MIN_ROWS
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_service.readers.grid import HEAD_ROWS, find_header, to_frame
from ivstack_service.readers.source import Source


def read(source: Source) -> pd.DataFrame:
    if is_zipfile(source.path):
        with ZipFile(source.path) as archive:
            source.limits.check_decompressed(sum(member.file_size for member in archive.infolist()))
    with source.path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if source.sheet and source.sheet not in names:
        raise ProblemError(
            "sheet_needed", f"There is no 'sheet' '{source.sheet}'. Choose among: {quoted(names)}."
        )
    wanted = [source.sheet] if source.sheet else names
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > MIN_ROWS and sheet.width >= 3] or filled
    if not tables:
        return pd.DataFrame()
    if len(tables) > 1:
        raise ProblemError(
            "sheet_needed",
            f"Several sheets hold data: {quoted(sheet.name for sheet in tables)}. Name one in "
            "'sheet'.",
        )
    source.limits.check_shape(tables[0].height - HEAD_ROWS, tables[0].width)
    # As text, so that a number typed into a text cell is read like any other.
    rows = [[label(cell) for cell in row] for row in tables[0].to_python()]
    header = find_header(rows[:HEAD_ROWS])
    columns = [pa.chunked_array([cells]) for cells in zip(*rows[header + 1 :], strict=True)]
    return to_frame(rows[header], columns, source) if columns else pd.DataFrame()
