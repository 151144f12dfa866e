"""A spec checked against its data: the one way in, for the API, the workers and the library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ivstack.arrays import Mask, Vector, mean_and_spread
from ivstack.data.cells import Cells, find_cells
from ivstack.data.derived import Derived
from ivstack.data.effects import coefficients
from ivstack.data.leniency import leniency, leniency_names
from ivstack.data.sample import Sample
from ivstack.data.selection import select
from ivstack.data.table import Table
from ivstack.design.baseline import Baseline, Target
from ivstack.design.formula import expand_formula
from ivstack.design.limits import within_limits
from ivstack.design.lineage import endogenous_controls
from ivstack.design.names import match_names
from ivstack.design.scenarios import Scenario, draw_placebos, list_scenarios, name_placebos
from ivstack.design.suitability import check_arms, check_roles
from ivstack.inference.covariance import Covariance
from ivstack.learners.points import Points
from ivstack.models import MODELS
from ivstack.models.base import Arm, Model, Nuisance, Roles
from ivstack_schemas.limits import Limits
from ivstack_schemas.spec import Spec
from ivstack_schemas.validation import parse


@dataclass(eq=False)
class Design:
    """What takes a regression to know is worked out on first use, which the API never makes."""

    spec: Spec
    """With names as in the data, and every default filled in."""
    sample: Sample
    columns: list[str]
    """Those of the data that it reads."""
    _cells: dict[tuple[str, ...], Cells] = field(default_factory=dict)
    _points: dict[tuple[str, ...], Points] = field(default_factory=dict)
    _known: dict[Roles, dict[str, Vector]] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return MODELS[self.spec.model]

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        """Those that must be fitted."""
        known = self.known_residuals(roles)
        return {name: n for name, n in self.model.nuisances(roles).items() if name not in known}

    def known_residuals(self, roles: Roles) -> dict[str, Vector]:
        """Of the nuisances whose target is constant in their arm, as take-up is when
        non-compliance is one-sided."""
        if roles not in self._known:
            self._known[roles] = {}
            for name, nuisance in self.model.nuisances(roles).items():
                values = self.targets[nuisance.target].values
                if nuisance.train_on and not np.ptp(own := values[self.in_arm(nuisance.train_on)]):
                    self._known[roles][name] = values - own[0]
        return self._known[roles]

    @cached_property
    def arms(self) -> list[Arm]:
        nuisances = self.model.nuisances(self.scenarios[0].roles).values()
        return list(dict.fromkeys(each.train_on for each in nuisances if each.train_on))

    def cells(self, features: Sequence[str]) -> Cells:
        if (key := tuple(features)) not in self._cells:
            sample = self.sample
            if placebos := {n: self.targets[n].values for n in key if n not in sample.values}:
                sample = replace(sample, values=sample.values | placebos)
            self._cells[key] = find_cells(sample, key)
        return self._cells[key]

    def points(self, features: Sequence[str]) -> Points:
        if (key := tuple(features)) not in self._points:
            effects = [effect.level for effect in self.sample.effects]
            self._points[key] = Points(self.cells(key).cell, self.sample.weights, effects)
        return self._points[key]

    def in_arm(self, arm: Arm | None) -> Mask:
        return (
            self.targets[arm.column].values == arm.value if arm else np.ones(self.sample.size, bool)
        )

    def in_level(self, level: int) -> Mask:
        assert self.sample.groups
        return self.sample.groups.level == level

    @cached_property
    def covariance(self) -> Covariance:
        sample = self.sample
        spent = 0 if self.spec.traits.has_arms else coefficients(sample.effects, sample.clusters)
        return Covariance.of(sample.size, sample.clusters, spent)

    @property
    def linear_covariance(self) -> Covariance:
        """For a regression on linear controls, as other tools give it."""
        absorbed = max(self.covariance.absorbed, 1) + self.baseline.slopes
        return replace(self.covariance, absorbed=absorbed, jackknife=False)

    @cached_property
    def baseline(self) -> Baseline:
        controls, points = self.cells(self.spec.controls).controls, self.points(self.spec.controls)
        return Baseline(self.sample, self.spec, controls, points, self.covariance)

    @cached_property
    def scenarios(self) -> list[Scenario]:
        return list_scenarios(self.spec, self.sample, self.baseline.instruments, self._placebos)

    @cached_property
    def targets(self) -> dict[str, Target]:
        """The outcome, the treatments, the instruments, the leniencies and the placebos."""
        made, known = draw_placebos(self.sample, self.spec, self._placebos), self.baseline.targets
        for judge, name in product(self.scenarios[0].roles.judges, self.spec.treatments):
            found = leniency(self.sample, judge, known[name].residuals, self.spec.seed)
            made.update(zip(leniency_names(judge, name), found, strict=True))
        return known | self.baseline.partial_out(made)

    @cached_property
    def scales(self) -> dict[str, tuple[float, float]]:
        """Each target's mean and standard deviation, with the fixed effects taken out."""
        return {
            name: mean_and_spread(y.within, self.sample.weights) for name, y in self.targets.items()
        }

    @property
    def _placebos(self) -> list[str]:
        return name_placebos(self.spec, self.baseline.instruments)


def prepare(table: Table, spec: Spec | Mapping[str, Any], limits: Limits | None = None) -> Design:
    """Refuses all that can be known without fitting. `limits` default to the environment's."""
    limits = limits or Limits.load()
    spec = expand_formula(parse(Spec, spec), table, limits)
    derived = Derived(table, spec, limits)
    spec = match_names(spec, derived)
    check_roles(spec)
    used = spec.columns(derived.names)
    sample = select(*derived.read(used), spec)
    sample.notes.extend([*derived.notes, *endogenous_controls(spec, derived)])
    check_arms(sample, spec)
    return Design(within_limits(sample, spec, limits), sample, derived.stored(used))
