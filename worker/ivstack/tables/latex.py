"""Tables as LaTeX."""

import re

from pylatexenc.latexencode import unicode_to_latex

from ivstack.tables.model import legend, note, tables
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec

_NO_FONT = re.compile(r"[^ -~À-ÏÑ-Ýß-ïñ-ýα-ω]")
_DAGGERS = {"weak": r"$^{\dagger}$", "collapsed": r"$^{\ddagger}$", "poor fit": r"$^{\S}$"}


def render(spec: Spec, result: Result) -> str:
    def text(words: str) -> str:
        # Accents become commands; the scripts that pdfLaTeX has no font for, code points.
        plain = _NO_FONT.sub(_code, words)
        return "{" + unicode_to_latex(plain, unknown_char_policy="replace") + "}"

    def math(value: str) -> str:
        return re.sub(r"-?[\d.]+(e[-+]\d+)?", _latex_number, value)

    marks = [f"{_DAGGERS[mark]}~{mark}: {meaning}." for mark, meaning in legend(result).items()]
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables(spec, result):
        width, sides = len(table.headings), range(len(table.sides))
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{text(table.title)}",
            rf"\begin{{tabular}}{{l{'c' * width * len(sides)}}}",
            r"\toprule",
            "".join(rf" & \multicolumn{{{width}}}{{c}}{{{side}}}" for side in table.sides) + r" \\",
            " ".join(rf"\cmidrule(lr){{{2 + at * width}-{1 + (at + 1) * width}}}" for at in sides),
            " & ".join(["Estimator", *table.headings * len(sides)]) + r" \\",
            r"\midrule",
        ]
        for name, line in table.rows:
            values = [
                math(cell.value) + "".join(_DAGGERS[mark] for mark in cell.marks) for cell in line
            ]
            lines.append(" & ".join([text(name), *values]) + r" \\")
            lines.append(" & ".join(["", *(math(cell.error) for cell in line)]) + r" \\")
        lines += [
            r"\bottomrule",
            r"\end{tabular}",
            rf"\par\smallskip\footnotesize {' '.join([text(note(result)), *marks])}",
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])


def _code(character: re.Match[str]) -> str:
    return f"[U+{ord(character[0]):04X}]"


def _latex_number(number: re.Match[str]) -> str:
    mantissa, _, exponent = number[0].partition("e")
    return rf"${mantissa}\times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"
