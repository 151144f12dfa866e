"""A spec checked against its data: the one way in, for the API, the workers and the library."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ivstack.arrays import Mask, Vector, mean_and_spread
from ivstack.data.cells import Cells, find_cells
from ivstack.data.sample import Sample, select
from ivstack.design.baseline import Baseline, find_baseline
from ivstack.design.limits import within_limits
from ivstack.design.names import match_names
from ivstack.design.scenarios import Scenario, draw_placebos, list_scenarios, name_placebos
from ivstack.models import MODELS
from ivstack.models.base import Arm, Model
from ivstack_schemas.limits import Limits
from ivstack_schemas.spec import Spec
from ivstack_schemas.validation import parse_spec


class Table(Protocol):
    """A data frame, or stored data that read only the columns asked for."""

    @property
    def columns(self) -> Iterable[str]: ...

    def __getitem__(self, names: list[str], /) -> pd.DataFrame: ...


@dataclass
class Design:
    """What takes a regression to know is worked out on first use, which the API never makes."""

    spec: Spec
    """With names as in the data, and every default filled in."""
    sample: Sample
    _cells: dict[tuple[str, ...], Cells] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return MODELS[self.spec.model]

    def cells(self, features: Sequence[str]) -> Cells:
        if (key := tuple(features)) not in self._cells:
            self._cells[key] = find_cells(self.sample, key)
        return self._cells[key]

    def in_arm(self, arm: Arm | None) -> Mask:
        return self.targets[arm.column] == arm.value if arm else np.ones(self.sample.size, bool)

    @cached_property
    def baseline(self) -> Baseline:
        return find_baseline(self.sample, self.spec, self.cells(self.spec.controls))

    @cached_property
    def scenarios(self) -> list[Scenario]:
        return list_scenarios(self.spec, self.baseline.instruments, self._placebos)

    @cached_property
    def targets(self) -> dict[str, Vector]:
        """The outcome, the treatments, the instruments and the placebos."""
        return self.baseline.targets | draw_placebos(self.sample, self.spec, self._placebos)

    @cached_property
    def scales(self) -> dict[str, tuple[float, float]]:
        """Each target's mean and standard deviation."""
        return {name: mean_and_spread(y, self.sample.weights) for name, y in self.targets.items()}

    @property
    def _placebos(self) -> list[str]:
        return name_placebos(self.spec, self.baseline.instruments)


def prepare(table: Table, spec: Spec | Mapping[str, Any], limits: Limits | None = None) -> Design:
    """Refuses all that can be known without fitting. `limits` default to the environment's."""
    columns = list(table.columns)
    spec = match_names(parse_spec(spec), columns)
    used = set(spec.columns())
    sample = select(table[[name for name in columns if name in used]], spec)
    return Design(within_limits(sample, spec, limits or Limits.load()), sample)
