"""The controls, reduced to their distinct rows ("cells")."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.data.sample import Sample
from ivstack.numerics.arrays import Index, Matrix, Vector, examples, group
from ivstack.numerics.rank import rounding


@dataclass(frozen=True)
class Control:
    name: str
    levels: int
    """0: a number. 2: a dummy, coded 0 and 1. More: a category, coded from 0."""

    rounding: tuple[float, float] = (0, 0)
    """The errors of double and of single precision in its values, in standard deviations."""

    origin: float = 0
    """Where the column's own zero lies among its standardised values."""
    positive: bool = False
    absorbed: bool = False
    """Whether a fixed effect replaces its dummies. It is there so that it can interact."""

    @property
    def linear_terms(self) -> int:
        return 0 if self.absorbed else max(self.levels - 1, 1)


@dataclass(frozen=True)
class Controls:
    columns: Sequence[Control]
    values: Matrix
    """(controls, cells)"""

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def only(self, names: Sequence[str] | None) -> "Controls":
        if names is None:
            return self
        keep = [at for at, name in enumerate(self.names) if name in names]
        return Controls([self.columns[at] for at in keep], self.values[keep])

    def take(self, cells: Index) -> "Controls":
        return Controls(self.columns, self.values.take(cells, axis=1))


def describe(sample: Sample, names: Sequence[str]) -> list[Control]:
    """The controls that vary, in the data's order, so that their order in the spec is moot."""
    columns = []
    for name, values in sample.values.items():
        if name not in names:
            continue
        if name in sample.absorbed:
            if name in sample.learnable:
                columns.append(Control(name, len(sample.levels[name]), absorbed=True))
        elif (low := values.min()) < (high := values.max()):
            two_valued = ((values == low) | (values == high)).all()
            if levels := 2 if two_valued else len(sample.levels.get(name, [])):
                columns.append(Control(name, levels))
            else:
                scaled = np.r_[rounding(values), -np.median(values)] / values.std()
                double, single, origin = scaled.tolist()
                columns.append(Control(name, 0, (double, single), origin, bool(low > 0)))
    return columns


@dataclass(frozen=True)
class Cells:
    controls: Controls
    cell: Index
    """Each row's cell."""


def find_cells(sample: Sample, names: Sequence[str]) -> Cells:
    columns = describe(sample, names)
    dummies_last = sorted(columns, key=lambda column: column.levels == 2)  # Quicker for trees.
    cell = group((sample.values[column.name] for column in dummies_last), sample.size)
    example = examples(cell)
    values = np.empty((len(columns), len(example)))
    for at, column in enumerate(columns):
        values[at] = _recode(sample.values[column.name][example], column)
    return Cells(Controls(columns, values), cell)


def _recode(values: Vector, column: Control) -> Vector:
    if column.levels == 2:  # The rarer value is 1, so products of exclusive dummies vanish.
        ones = values != values[0]
        return (ones if ones.mean() <= 0.5 else ~ones).astype(float)
    if column.levels:
        return values
    # The median, unlike the mean, keeps ordinary values apart in XGBoost's single precision
    # when there is a huge outlier.
    return (values - np.median(values)) / values.std()
