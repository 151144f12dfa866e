"""Tables as CSV, with their numbers unrounded."""

import csv
import io

from ivstack.tables.layout import Cell, Sheet
from ivstack.tables.words import for_spreadsheet


def render(sheet: Sheet) -> str:
    """An estimate's error, stars and marks get lines of their own, so that numbers stay numbers."""
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    for table in sheet.tables:
        headings = [for_spreadsheet(" ".join(column)) for column in table.headings()]
        writer.writerow(["panel", "row", "statistic", *headings])
        for panel in table.panels:
            for name, cells in panel.rows:
                parts = list(map(_parts, cells))
                for kind in dict.fromkeys(kind for each in parts for kind in each):
                    line = [each.get(kind) for each in parts]
                    writer.writerow(
                        [for_spreadsheet(panel.title), for_spreadsheet(name), kind, *line]
                    )
    legend = [f"{mark}: {meaning}." for mark, meaning in sheet.legend.items()]
    for note in [f"{sheet.tables[0].title}.", *sheet.notes, *legend]:
        writer.writerow(["Notes", for_spreadsheet(note), "", *[""] * len(headings)])
    return file.getvalue()


def _parts(cell: Cell) -> dict[str, object]:
    if not cell.numbers:
        return {"value": for_spreadsheet(cell.value)} if cell.value else {}
    kinds = ["estimate", "std_error"] if len(cell.numbers) == 2 else ["value"]
    words = {"stars": cell.stars, "marks": ", ".join(cell.marks)}
    return dict(zip(kinds, cell.numbers, strict=True)) | {k: v for k, v in words.items() if v}
