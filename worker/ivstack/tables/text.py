"""Results and tables as text, in colour on a terminal."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from ivstack.tables import job, notes
from ivstack.tables.layout import Cell, Exhibit, Panel, Sheet, estimator_name, single
from ivstack.tables.numbers import confidence_set, percent
from ivstack.tables.words import printable
from ivstack_schemas.result import TWO_SLS, Analysis, Result, leading
from ivstack_schemas.spec import Spec

_COLOURS = {"identified": "green", "weak": "yellow", "collapsed": "red", "poor fit": "yellow"}


def console(file: io.StringIO | None = None) -> Console:
    """The terminal, or plain text in `file`."""
    plain: dict[str, Any] = {"width": 100, "force_terminal": False, "force_jupyter": False}
    return Console(file=file, markup=False, highlight=False, emoji=False, **plain if file else {})


def captured(show: Callable[[Console], None]) -> str:
    show(console(file := io.StringIO()))
    return file.getvalue().rstrip()


def show_result(spec: Spec, result: Result, console: Console) -> None:
    for label, analysis in result.analyses():
        verdict = notes.heading(analysis)
        colour = _COLOURS.get(verdict, "yellow")
        title = "Verdict" if analysis is result else f"Check ({label})"
        console.print(Text.assemble((f"{title}: ", "bold"), (verdict, f"bold {colour}")))
        console.print(printable(analysis.verdict.message))
        for row in leading(analysis.estimates):
            console.print(
                _table(_with_status(analysis, row.treatment), bold=estimator_name(row.estimator))
            )
            if analysis.verdict.status != "collapsed" and row.first_stage:
                level, spans = percent(result.confidence_level), confidence_set(row.anderson_rubin)
                console.print(f"The headline's {level} Anderson-Rubin set: {spans}")
                for other in (x for x in analysis.estimates if x.status == "weak" and x is not row):
                    if other.treatment == row.treatment and (
                        other.estimator == TWO_SLS or row.status != "weak"
                    ):
                        name = estimator_name(other.estimator)
                        spans = confidence_set(other.anderson_rubin)
                        console.print(printable(f"That of {name}: {spans}"))
                console.print(" ".join(notes.odd_sets([row])))
        if analysis is result and result.groups:
            for name in spec.treatments:
                table = job.by_level(result.groups, name)
                console.print(_table(replace(table, corner=table.title)))
    for table in job.further(spec, result):
        console.print(printable(table.title), style="bold")
        console.print(_table(table, "\n" if len(table.headings()) > 4 else " "))
    for finding in notes.findings(result):
        console.print(printable(finding))
    console.print(printable(" ".join([*notes.method(spec, result), *notes.size(result)])))
    for warning in result.warnings:
        console.print(printable(f"Note: {warning}"))


def show_sheet(sheet: Sheet, console: Console) -> None:
    for table in sheet.tables:
        console.print(printable(table.title), style="bold")
        console.print(_table(table, "\n"))
    for note in [*sheet.notes, *(f"{mark}: {it}." for mark, it in sheet.legend.items())]:
        console.print(printable(note))


def _with_status(analysis: Analysis, treatment: str) -> Exhibit:
    table = job.by_estimator("", treatment, [("", analysis)], with_sets=False)
    rows = [
        (
            name,
            [
                replace(first, marks=()),
                *rest,
                Cell("" if first.marks else "identified", "", first.marks),
            ],
        )
        for name, (first, *rest) in table.panels[0].rows
    ]
    header = [table.header[0] + single("Status")]
    return Exhibit("", f"Effect of {treatment}", header, [Panel("", rows)])


def _table(table: Exhibit, gap: str = " ", bold: str | None = None) -> rich.table.Table:
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    drawn.add_column(printable(table.corner), overflow="fold")
    for column in table.headings():
        title = "\n".join(map(printable, column))
        drawn.add_column(title, justify="left" if title == "Status" else "right", overflow="fold")
    for panel in table.panels:
        if panel.title:
            drawn.add_row(printable(panel.title), style="italic")
        for name, line in panel.rows:
            drawn.add_row(
                printable(f"  {name}" if panel.title else name),
                *(_cell(cell, gap) for cell in line),
                style="bold" if name == bold else None,
            )
        drawn.add_section()
    return drawn


def _cell(cell: Cell, gap: str) -> Text:
    parts = [printable(cell.value) + cell.stars, cell.error, ", ".join(cell.marks)]
    colour = _COLOURS.get(cell.marks[0] if cell.marks else cell.value, "")
    return Text(gap.join(filter(None, parts)), colour)
