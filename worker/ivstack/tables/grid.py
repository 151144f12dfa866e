"""Tables as CSV, with their numbers unrounded."""

import csv
import io
import re

from ivstack.tables.layout import Cell, Sheet


def render(sheet: Sheet) -> str:
    """An estimate's error, stars and marks get lines of their own, so that numbers stay numbers."""
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    for table in sheet.tables:
        headings = [as_text(" ".join(column)) for column in table.headings()]
        writer.writerow(["panel", "row", "statistic", *headings])
        for panel in table.panels:
            for name, cells in panel.rows:
                parts = list(map(_parts, cells))
                for kind in dict.fromkeys(kind for each in parts for kind in each):
                    line = [each.get(kind) for each in parts]
                    writer.writerow([as_text(panel.title), as_text(name), kind, *line])
    legend = [f"{mark}: {meaning}." for mark, meaning in sheet.legend.items()]
    for note in [f"{sheet.tables[0].title}.", *sheet.notes, *legend]:
        writer.writerow(["Notes", as_text(note), "", *[""] * len(headings)])
    return file.getvalue()


def as_text(words: str) -> str:
    """What a spreadsheet would run as a formula gets a leading quote."""
    return re.sub(r"^(\s*[=+\-@])", r"'\1", words)


def _parts(cell: Cell) -> dict[str, object]:
    if not cell.numbers:
        return {"value": as_text(cell.value)} if cell.value else {}
    kinds = ["estimate", "std_error"] if len(cell.numbers) == 2 else ["value"]
    words = {"stars": cell.stars, "marks": ", ".join(cell.marks)}
    return dict(zip(kinds, cell.numbers, strict=True)) | {k: v for k, v in words.items() if v}
