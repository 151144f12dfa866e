"""A result as text, in colour on a terminal."""

import io
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ivstack.tables.model import estimator_name, findings, heading, make_table, note
from ivstack.tables.numbers import confidence_set, percent
from ivstack_schemas.result import STACKING, Analysis, Result

_COLOURS = {"identified": "green", "weak": "yellow", "collapsed": "red", "poor fit": "yellow"}


def render(result: Result) -> str:
    show(result, text := io.StringIO())
    return text.getvalue().rstrip()


def show(result: Result, file: io.StringIO | None = None) -> None:
    plain: dict[str, Any] = (
        {"width": 100, "force_terminal": False, "force_jupyter": False} if file else {}
    )
    console = Console(file=file, markup=False, highlight=False, emoji=False, **plain)
    for label, analysis in result.analyses():
        status = analysis.verdict.status
        verdict = heading(analysis)
        colour = _COLOURS.get(verdict, "yellow")
        title = "Verdict" if analysis is result else f"Check ({label})"
        console.print(Text.assemble((f"{title}: ", "bold"), (verdict, f"bold {colour}")))
        console.print(_printable(analysis.verdict.message))
        for row in (row for row in analysis.estimates if row.estimator == STACKING):
            console.print(_table(analysis, row.treatment))
            if status != "collapsed" and row.first_stage:
                level, spans = percent(result.confidence_level), confidence_set(row.anderson_rubin)
                console.print(f"The stack's {level} Anderson-Rubin set: {spans}\n")
    for finding in findings(result):
        console.print(finding)
    console.print(_printable(f"{note(result)} {result.rows_dropped:,} dropped."))
    for warning in result.warnings:
        console.print(_printable(f"Note: {warning}"))


def _printable(text: str) -> str:
    """A name from a file must not drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _table(analysis: Analysis, treatment: str) -> Table:
    model = make_table(f"Effect of {treatment}", treatment, [("", analysis)])
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(_printable(model.title), overflow="fold")
    for title in model.headings:
        table.add_column(title, justify="right", overflow="fold")
    table.add_column("Status", no_wrap=True)
    for name, line in model.rows:
        marks = line[0].marks or ("identified",)
        table.add_row(
            _printable(name),
            *(f"{cell.value} {cell.error}".strip() for cell in line),
            Text(", ".join(marks), _COLOURS[marks[0]]),
            style="bold" if name == estimator_name(STACKING) else None,
        )
    return table
