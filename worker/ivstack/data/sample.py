"""The rows and columns that a job uses."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ivstack.arrays import Index, Vector, is_nested
from ivstack.data.effects import FixedEffect
from ivstack.data.groups import Groups
from ivstack.data.naming import unused

LARGEST_GROUP = 0.05
"""Folds keep an effect's groups whole only if none holds more than this share of the rows."""


@dataclass(frozen=True)
class Sample:
    rows: Index
    """Each used row's position in the data."""
    values: dict[str, Vector]
    """The model's columns, in the data's order. A category holds positions in its `levels`."""
    levels: dict[str, list[str]]
    weights: Vector
    """With mean 1."""
    clusters: list[Index]
    """None, one or two."""
    effects: list[FixedEffect]
    folds: Index | None
    groups: Groups | None
    labels: dict[str, str]
    """The variable labels that the file gives its columns."""
    rows_in_data: int
    rows_outside_subset: int
    rows_singleton: int
    dropped_by_column: dict[str, int]
    notes: list[str]

    @property
    def size(self) -> int:
        return len(self.rows)

    @cached_property
    def absorbed(self) -> set[str]:
        """The controls that the effects replace."""
        return {name for effect in self.effects if effect.whole for name in effect.controls}

    @cached_property
    def units(self) -> Index | None:
        """What every split keeps whole: the fewer clusters, or else the finest effect's groups."""
        if self.clusters:
            return min(self.clusters, key=np.max)
        finest = max((effect.level for effect in self.effects), key=np.max, default=None)
        small = finest is not None and np.bincount(finest).max() <= LARGEST_GROUP * self.size
        return finest if small else None

    @cached_property
    def crossed(self) -> Index | None:
        """The other clusters, if keeping `units` whole does not keep them whole too."""
        units = self.units
        return next(
            (c for c in self.clusters if units is not None and not is_nested(c, units)), None
        )

    def dummies(self, names: Sequence[str]) -> dict[str, tuple[str, int | None]]:
        """`names`, with a category as its levels after the first: each one's column and code."""
        found: dict[str, tuple[str, int | None]] = {}
        taken = ChainMap[str, Any](found, self.values)
        for name in names:
            if name not in self.levels:
                found[name] = name, None
            for code, level in list(enumerate(self.levels.get(name, [])))[1:]:
                found[unused(f"{name}={level}", taken)] = name, code
        return found
