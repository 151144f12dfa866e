"""A tidy table: what every file, inline spec and data frame becomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ivstack_schemas.resources import ColumnFacts, ColumnSummary


@dataclass(frozen=True)
class Column:
    values: pd.Series
    """Named, with an index that counts rows from 0. Once tidy, numbers or trimmed text."""
    facts: ColumnFacts = field(default_factory=ColumnFacts)
    written: pd.Series | None = None
    """The cells as text, kept when the numbers would merge some, as with 1.1 and 1.10."""

    def summary(self) -> ColumnSummary:
        return ColumnSummary(
            name=self.values.name,
            missing=self.values.isna().sum(),
            distinct=count_distinct(self.values if self.written is None else self.written),
            **dict(self.facts),
        )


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

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Table":
        return cls(list(columns), lambda names: {name: columns[name] for name in names})
