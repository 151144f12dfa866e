"""The levels of the spec's `by`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivstack.arrays import Index, Vector
from ivstack.data.columns import as_codes, is_text
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import Value

MAX_LEVELS = 100


@dataclass(frozen=True)
class Groups:
    level: Index
    values: list[Value]

    @classmethod
    def of(cls, labels: pd.Series, dated: bool) -> "Groups":
        level, names = as_codes(labels, dated)
        if len(names) < 2:
            raise ProblemError(
                "constant_column",
                f"Column '{labels.name}' in 'by' is constant in the rows used.",
                field="by",
            )
        if len(names) > MAX_LEVELS:
            raise ProblemError(
                "limit_exceeded",
                f"Column '{labels.name}' in 'by' has {len(names):,} levels, and the limit is "
                f"{MAX_LEVELS}. Make coarser ones in 'derived'.",
                field="by",
            )
        return cls(level, [name if dated or is_text(labels) else _number(name) for name in names])

    def follow_from(self, controls: Iterable[Vector]) -> bool:
        """Whether they are a control's own values, or bands or unions of them."""
        outside = len(self.level) - np.bincount(self.level).max()
        for values in controls:
            order = np.argsort(values)
            changes = np.flatnonzero(np.diff(self.level[order]))
            if len(changes) <= max(outside / 10, 1) and np.diff(values[order])[changes].all():
                return True
        return False


def _number(name: str) -> Value:
    return int(name) if name.lstrip("-").isdigit() else name if "inf" in name else float(name)
