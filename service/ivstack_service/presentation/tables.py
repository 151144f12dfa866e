"""Tables for papers. Users' names stay text in every format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Literal

from pylatexenc.latexencode import unicode_to_latex

from ivstack.study import to_frame
from ivstack_schemas.result import Result
from ivstack_service.presentation.layout import MEANINGS, Cell, marks_used, note, panels

TableFormat = Literal["markdown", "latex", "csv"]
_NO_FONT = re.compile(r"[^ -~À-ÏÑ-Ýß-ïñ-ýα-ω]")
_DAGGERS = {None: "", "weak": r"$^{\dagger}$", "collapsed": r"$^{\ddagger}$"}


def markdown(result: Result) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", escape(" ".join(words.split()), quote=False))

    def cell(each: Cell) -> str:
        return f"{each.value} {each.error} {f'**{each.mark}**' if each.mark else ''}".strip()

    lines = []
    for panel in panels(result):
        header = [f"{side}: {heading}" for side in panel.sides for heading in panel.headings]
        rows = [["Estimator", *header], [":--", *["--:"] * len(header)]]
        rows += [[text(name), *map(cell, line)] for name, line in panel.rows]
        lines += [f"**{text(panel.title)}**", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    legend = [f"**{mark}**: {MEANINGS[mark]}." for mark in marks_used(result)]
    return "\n".join([*lines, " ".join([note(result), *legend]), ""])


def latex(result: Result) -> str:
    def text(words: str) -> str:
        # Accents become commands; the scripts that pdfLaTeX has no font for, code points.
        plain = _NO_FONT.sub(_code, words)
        return "{" + unicode_to_latex(plain, unknown_char_policy="replace") + "}"

    def math(value: str) -> str:
        return re.sub(r"-?[\d.]+(e[-+]\d+)?", _latex_number, value)

    legend = [f"{_DAGGERS[mark]}~{mark}: {MEANINGS[mark]}." for mark in marks_used(result)]
    lines = [r"% Needs \usepackage{booktabs}"]
    for panel in panels(result):
        width, sides = len(panel.headings), range(len(panel.sides))
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{text(panel.title)}",
            rf"\begin{{tabular}}{{l{'c' * width * len(sides)}}}",
            r"\toprule",
            "".join(rf" & \multicolumn{{{width}}}{{c}}{{{side}}}" for side in panel.sides) + r" \\",
            " ".join(rf"\cmidrule(lr){{{2 + at * width}-{1 + (at + 1) * width}}}" for at in sides),
            " & ".join(["Estimator", *panel.headings * len(sides)]) + r" \\",
            r"\midrule",
        ]
        for name, line in panel.rows:
            values = [math(cell.value) + _DAGGERS[cell.mark] for cell in line]
            lines.append(" & ".join([text(name), *values]) + r" \\")
            lines.append(" & ".join(["", *(math(cell.error) for cell in line)]) + r" \\")
        lines += [
            r"\bottomrule",
            r"\end{tabular}",
            rf"\par\smallskip\footnotesize {' '.join([note(result), *legend])}",
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])


def _code(character: re.Match[str]) -> str:
    return f"[U+{ord(character[0]):04X}]"


def _latex_number(number: re.Match[str]) -> str:
    mantissa, _, exponent = number[0].partition("e")
    return rf"${mantissa}\times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"


def csv(result: Result) -> str:
    frame = to_frame(result)
    for column in ("estimator", "treatment"):  # A spreadsheet would run these as formulas.
        frame[column] = frame[column].str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
    return frame.to_csv(index=False)


@dataclass(frozen=True)
class Table:
    render: Callable[[Result], str]
    media_type: str
    suffix: str


TABLES: dict[TableFormat, Table] = {
    "markdown": Table(markdown, "text/markdown", ".md"),
    "latex": Table(latex, "text/x-tex", ".tex"),
    "csv": Table(csv, "text/csv", ".csv"),
}
