"""Tables as Markdown."""

import re
from html import escape

from ivstack.tables.model import Cell, legend, note, tables
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec


def render(spec: Spec, result: Result) -> str:
    lines = []
    for table in tables(spec, result):
        header = [f"{side}: {heading}" for side in table.sides for heading in table.headings]
        rows = [["Estimator", *header], [":--", *["--:"] * len(header)]]
        rows += [[_text(name), *map(_cell, line)] for name, line in table.rows]
        lines += [f"**{_text(table.title)}**", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    marks = [f"**{mark}**: {meaning}." for mark, meaning in legend(result).items()]
    return "\n".join([*lines, " ".join([_text(note(result)), *marks]), ""])


def _text(words: str) -> str:
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", escape(" ".join(words.split()), quote=False))


def _cell(cell: Cell) -> str:
    return " ".join([cell.value, cell.error, *(f"**{mark}**" for mark in cell.marks)]).strip()
