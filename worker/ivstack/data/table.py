"""A tidy table: what every file, inline spec and data frame becomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ivstack.data import dates
from ivstack_schemas.resources import ColumnFacts, ColumnSummary


@dataclass(frozen=True)
class Column:
    values: pd.Series
    """Named, with an index that counts rows from 0. Once tidy, numbers or trimmed text."""
    facts: ColumnFacts = field(default_factory=ColumnFacts)
    written: pd.Series | None = None
    """The cells as text, kept when the numbers would merge some, as with 1.1 and 1.10."""

    @property
    def is_date(self) -> bool:
        return self.facts.type == "date"

    def summary(self) -> ColumnSummary:
        shown = self.values if self.written is None else self.written
        numeric = self.values.dtype.kind in "iuf" and self.values.first_valid_index() is not None
        return ColumnSummary(
            least=float(self.values.min()) if numeric else None,
            greatest=float(self.values.max()) if numeric else None,
            examples=[self._example(cell) for cell in shown.iloc[:3]],
            name=self.values.name,
            missing=self.values.isna().sum(),
            distinct=count_distinct(shown),
            **self.facts.model_dump(include=set(ColumnFacts.model_fields)),
        )

    def _example(self, cell: Any) -> str | None:
        if pd.isna(cell):
            return None
        if isinstance(cell, float):
            dated = self.is_date and abs(cell) < 700_000
            return dates.iso(cell) if dated else f"{cell:.7g}"
        return str(cell)[:30]


def count_distinct(values: pd.Series) -> int:
    if values.dtype.kind != "f":
        return values.nunique()
    ordered = np.sort(values.dropna().to_numpy())  # Several times quicker than hashing.
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    read: Callable[[list[str]], Mapping[str, Column]]
    """Only the columns that a job uses need be fetched and tidied."""

    def remembering(self) -> "Table":
        """The same, but each column is fetched only once."""
        known: dict[str, Column] = {}

        def read(names: list[str]) -> dict[str, Column]:
            if new := [name for name in names if name not in known]:
                known.update(self.read(new))
            return {name: known[name] for name in names}

        return Table(self.names, read)

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Table":
        return cls(list(columns), lambda names: {name: columns[name] for name in names})
