"""What the library returns: a result, and a table of several."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from html import escape
from os import PathLike
from pathlib import Path

import pandas as pd
from pydantic import ConfigDict, Field

from ivstack.report import report
from ivstack.tables import FORMATS, FormatName, notes, text, tidy
from ivstack.tables.layout import Sheet
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec

File = str | PathLike[str]


class _Exports(ABC):
    """Each method returns the text, and writes it to `path` if there is one."""

    @abstractmethod
    def _render(self, format: FormatName) -> str: ...

    def to_latex(self, path: File | None = None) -> str:
        return _written(self._render("latex"), path)

    def to_markdown(self, path: File | None = None) -> str:
        return _written(self._render("markdown"), path)

    def to_csv(self, path: File | None = None) -> str:
        return _written(self._render("csv"), path)

    def to_html(self, path: File | None = None) -> str:
        return _written(self._render("html"), path)


class Study(Result, _Exports):
    """A result that prints as the command line shows it, and is a table in a notebook."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    spec: Spec = Field(exclude=True)
    """With every default filled in."""
    residuals: pd.DataFrame | None = Field(exclude=True, repr=False)
    """Folds and residuals in the data's row order, if the spec had `keep_residuals`."""

    def to_frame(self) -> pd.DataFrame:
        return tidy.to_frame(self.spec, self)

    def write_report(self, path: File) -> None:
        _written(report(self.spec, self), path)

    def _render(self, format: FormatName) -> str:
        return FORMATS[format].of_job(self.spec, self)

    def _repr_html_(self) -> str:
        sound = "" if notes.doubts(self) else escape(self.verdict.message)
        return f"<p><b>Verdict: {notes.heading(self)}.</b> {sound}</p>{self.to_html()}"

    def __str__(self) -> str:
        return text.captured(partial(text.show_result, self.spec, self))


@dataclass(frozen=True, repr=False)
class Comparison(_Exports):
    """Studies side by side."""

    sheet: Sheet

    def _render(self, format: FormatName) -> str:
        return FORMATS[format].render(self.sheet)

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return text.captured(partial(text.show_sheet, self.sheet))


def _written(content: str, path: File | None) -> str:
    if path is not None:
        Path(path).write_text(content, "utf-8")
    return content
