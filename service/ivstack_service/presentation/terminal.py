"""A result in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ivstack_schemas.result import STACKING, Analysis, Result
from ivstack_service.presentation.layout import cells, estimator_name, note
from ivstack_service.presentation.numbers import confidence_set, percent

_COLOURS = {"identified": "green", "weak": "yellow", "collapsed": "red"}


def show(result: Result) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for label, analysis in result.analyses():
        status = analysis.verdict.status
        heading = "Verdict" if analysis is result else f"Check ({label})"
        console.print(Text.assemble((f"{heading}: ", "bold"), (status, f"bold {_COLOURS[status]}")))
        console.print(_printable(analysis.verdict.message))
        for row in (row for row in analysis.estimates if row.estimator == STACKING):
            console.print(_table(analysis, row.treatment))
            if status != "collapsed":
                level, spans = percent(result.confidence_level), confidence_set(row.anderson_rubin)
                console.print(f"The stack's {level} Anderson-Rubin set: {spans}\n")
    console.print(f"{note(result)} {result.rows_dropped:,} dropped.")
    for warning in result.warnings:
        console.print(_printable(f"Note: {warning}"))


def _printable(text: str) -> str:
    """A name from a file must not drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _table(analysis: Analysis, treatment: str) -> Table:
    rows = [row for row in analysis.estimates if row.treatment == treatment]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(_printable(f"Effect of {treatment}"), overflow="fold")
    for heading in cells(rows[0]):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column("Status", no_wrap=True)
    for row in rows:
        table.add_row(
            _printable(estimator_name(row.estimator)),
            *(f"{cell.value} {cell.error}".strip() for cell in cells(row).values()),
            Text(row.status, _COLOURS[row.status]),
            style="bold" if row.estimator == STACKING else None,
        )
    return table
