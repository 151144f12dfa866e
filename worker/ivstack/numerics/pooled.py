"""Columns that are held once for all the rows that share their values.

Hundreds of dummies as instruments have few distinct rows between them, and so have their
residuals. Held that way, they cost about as much as one column does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ivstack.numerics.arrays import Index, Matrix, Rows, Vector, examples, group, squares, sums


class Pools:
    def __init__(self, pool: Index, weights: Vector) -> None:
        self.pool, self.row_weights = pool, weights
        """Each row's pool and weight."""
        self.example, self.weights = examples(pool), sums(pool, weights)
        """A row of each pool, and the pool's weight."""

    def split_by(self, codes: Index) -> "Pools":
        return Pools(group([self.pool, codes], len(codes)), self.row_weights)


@dataclass(frozen=True)
class Pooled:
    """It stands for (columns, rows), or for one column. With no `pools`, each row is its own."""

    values: Matrix
    """(columns, pools)"""
    pools: Pools | None = None
    scale: Vector | None = None
    """A factor for each row."""

    @classmethod
    def of(cls, columns: "Matrix | Pooled") -> "Pooled":
        return columns if isinstance(columns, Pooled) else cls(columns)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (replace(self, values=each) for each in self.values)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Matrix:
        return self[:]

    def __getitem__(self, rows: Rows) -> Matrix:
        if self.pools is None:
            return self.values[..., rows]
        found = self.values.take(self.pools.pool[rows], axis=-1)
        return found if self.scale is None else found * self.scale[rows]

    def mixed(self, mix: Matrix) -> Self:
        """`mix` @ the columns. With a single row, np.dot is far quicker than @."""
        return replace(self, values=np.dot(mix, self.values))

    def times(self, factor: Vector) -> Self:
        if self.pools is None:
            return replace(self, values=self.values * factor)
        return replace(self, scale=factor if self.scale is None else self.scale * factor)

    def totals(self, column: Vector) -> Vector:
        """The sum over each pool of the rows' factors times `column`."""
        if self.pools is None:
            return column
        return sums(self.pools.pool, column if self.scale is None else column * self.scale)

    def cross(self, others: Matrix) -> Matrix:
        """`others` @ the columns, transposed."""
        totals = others if self.pools is None else np.array(list(map(self.totals, others)))
        return totals @ self.values.T

    def compact(self) -> Matrix:
        """(columns, pools), with the same Gram matrix."""
        if self.pools is None:
            return self.values
        scale = np.ones(len(self.pools.pool)) if self.scale is None else self.scale
        return self.values * np.sqrt(self.totals(scale))

    def gram(self) -> Matrix:
        return (compact := self.compact()) @ compact.T

    def squares(self) -> Vector:
        """Each row's sum of squares."""
        own = squares(self.values.T)
        return Pooled(own, self.pools, None if self.scale is None else self.scale**2)[:]

    def of_pools(self, codes: Index) -> Index:
        """Each pool's code, from those of the rows."""
        return codes[self.pools.example] if self.pools else codes


Column = Vector | Pooled


def stacked(columns: Sequence[Column]) -> Matrix | Pooled:
    """(columns, rows). It may be a view of a single column."""
    first, pooled = columns[0], [each for each in columns if isinstance(each, Pooled)]
    kinds = {(id(each.pools), id(each.scale)) for each in pooled}
    if isinstance(first, Pooled) and len(pooled) == len(columns) and len(kinds) == 1:
        return replace(first, values=np.array([each.values for each in pooled]))
    return np.array([each[:] for each in columns]) if columns[1:] else first[:][None]


def condensed(column: Column | Matrix, weights: Vector) -> tuple[Matrix, Vector]:
    """Values and weights with the same weighted moments. `weights` are those of its pools' rows."""
    column = Pooled.of(column)
    return column.values, column.pools.weights if column.pools else weights
