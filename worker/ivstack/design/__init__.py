"""A spec that has been checked against its data, and what follows from the two."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ivstack.balancing.basis import Basis
from ivstack.balancing.terms import Shapes, Terms
from ivstack.data.cells import Cells, find_cells
from ivstack.data.fixed_effects import coefficients
from ivstack.data.sample import Sample
from ivstack.design.learners import reach_of
from ivstack.design.leave_out import leave_out_moments
from ivstack.design.linear import Linear, Target
from ivstack.design.scenarios import Scenario, draw_placebos, list_scenarios, shuffled
from ivstack.design.screening import Screening
from ivstack.inference.events import rare_rows
from ivstack.inference.moments import Moments
from ivstack.inference.variances import Variance
from ivstack.learners.base import Reach
from ivstack.models import model_named
from ivstack.models.base import Arm, Model, Roles
from ivstack.numerics.arrays import Index, Mask, Vector, mean_and_spread
from ivstack.numerics.points import Points
from ivstack.numerics.pooled import condensed
from ivstack_schemas.result import BALANCED
from ivstack_schemas.spec import Checks, Spec


@dataclass(eq=False)
class Design:
    """Whatever takes a regression is worked out on first use, so the API never pays for it."""

    spec: Spec
    """With names as in the data, and every default filled in."""
    sample: Sample
    columns: list[str]
    """The columns of the data that it reads."""
    dependence: Variance
    family: "Family | None" = None
    like: "Design | None" = None
    """The job's own design, if this is one of its family and has the same rows and controls."""
    _cells: dict[tuple[str, ...], Cells] = field(default_factory=dict)
    _linear: dict[tuple[str, ...], Linear] = field(default_factory=dict)
    _points: dict[tuple[str, ...], Points] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if like := self.like:
            self._cells, self._points, self._linear = like._cells, like._points, like._linear

    @property
    def folds(self) -> int:
        return cast(int, self.spec.folds)

    @cached_property
    def model(self) -> Model:
        return model_named(self.spec.model)(self.spec, self.sample)

    @property
    def is_balanced(self) -> bool:
        return self.spec.is_learned or not self.model.is_regression

    def is_headline(self, estimator: str) -> bool:
        """With no balanced row, each linear one is the headline until a later one comes."""
        return estimator == BALANCED or not self.is_balanced

    @property
    def is_searched(self) -> bool:
        return bool(self.reach.controls) and self.model.is_searched

    def permuted(self) -> "Design":
        spec = self.spec.model_copy(update={"checks": Checks(), "by": None, "other_outcomes": []})
        return Design(spec, shuffled(self.sample, spec), self.columns, self.dependence)

    def cells(self, features: Sequence[str]) -> Cells:
        if (key := tuple(features)) not in self._cells:
            sample = self.sample
            if placebos := {n: self.values[n] for n in key if n not in sample.values}:
                sample = replace(sample, values=sample.values | placebos)
            self._cells[key] = find_cells(sample, key)
        return self._cells[key]

    def points(self, features: Sequence[str]) -> Points:
        if (key := tuple(features)) not in self._points:
            effects = self.sample.fixed_effects
            self._points[key] = Points(self.cells(key).cell, self.sample.weights, effects)
        return self._points[key]

    def in_arm(self, arm: Arm | None) -> Mask:
        return self.values[arm.column] == arm.value if arm else np.ones(self.sample.size, bool)

    def weights_in(self, arm: Arm | None) -> Vector:
        return self.sample.weights * self.in_arm(arm) if arm else self.sample.weights

    def in_level(self, level: int) -> Mask:
        return np.asarray(self.sample.by_level) == level

    @cached_property
    def knows_levels(self) -> bool:
        """Whether learners can tell the subgroups apart, so that none needs its own intercept."""
        return self.spec.by in self.sample.absorbed or self.sample.levels_follow(self.spec.controls)

    @cached_property
    def variance(self) -> Variance:
        return self.variance_of(None)

    def variance_of(self, rows: Index | None) -> Variance:
        variance, effects = self.dependence, self.sample.fixed_effects
        if rows is not None:
            variance, effects = variance.take(rows), [each.take(rows) for each in effects]
        spent = coefficients(effects, variance.clusters if self.spec.cluster else [])
        return replace(variance, absorbed=spent - (not self.model.has_intercept))

    @cached_property
    def linear_variance(self) -> Variance:
        absorbed = max(self.variance.absorbed, 1) + self.model.linear_terms(len(self.linear.slopes))
        return self.variance.for_regression(absorbed)

    @property
    def linear(self) -> Linear:
        if (key := tuple(self.spec.controls)) not in self._linear:
            self._linear[key] = Linear(self.cells(key).controls, self.points(key))
        return self._linear[key]

    @cached_property
    def linear_basis(self) -> Basis:
        cells, sample = self.cells(self.spec.controls), self.sample
        terms = Terms(Shapes(cells.controls), [])
        return Basis(terms, self.linear.conditioner, cells, sample.weights, sample.fixed_effects)

    def linear_moments(self, roles: Roles) -> Moments:
        """Those of 2SLS, or of least squares with no instruments."""
        left = {name: target.residuals for name, target in self.targets.items()}
        return replace(roles.regression(left), hat=lambda: self.linear_basis.fitting.hat())

    @cached_property
    def screening(self) -> Screening:
        return Screening(self.model, self.linear, self.variance)

    @cached_property
    def leave_out(self) -> tuple[Moments, Moments] | None:
        """The moments of LIML and UJIVE, if there are more instruments than treatments."""
        spec, screening = self.spec, self.screening
        names = (
            screening.instruments
            if screening.has_two_stage
            else self.sample.dummies(spec.instruments)
        )
        if screening.determined or len(names) <= len(spec.treatments):
            return None
        return leave_out_moments(
            self.sample, spec, self.cells(spec.controls), self.linear, screening.targets
        )

    @cached_property
    def scenarios(self) -> list[Scenario]:
        return list_scenarios(self.model, self.screening.instruments)

    @cached_property
    def targets(self) -> dict[str, Target]:
        """The outcome, the treatments, the instruments, the placebos and the model's columns."""
        known = self.screening.targets
        made = self.model.made_columns({name: each.residuals for name, each in known.items()})
        placebos = draw_placebos(self.sample, self.spec, self.scenarios[-1])
        return known | self.linear.partial_out({**placebos, **made})

    @cached_property
    def values(self) -> dict[str, Any]:
        return {name: target.values for name, target in self.targets.items()}

    @cached_property
    def events(self) -> Mask | None:
        return rare_rows(self.sample.values[self.spec.outcome])

    @cached_property
    def reach(self) -> Reach:
        nuisances = self.model.nuisances(self.scenarios[0].roles).values()
        return reach_of(self.spec, {each.role for each in nuisances})

    @cached_property
    def scales(self) -> dict[str, tuple[float, float]]:
        """Each target's mean and standard deviation, with the fixed effects taken out."""
        weights = self.sample.weights
        return {
            name: mean_and_spread(*condensed(y.within, weights)) for name, y in self.targets.items()
        }


@dataclass(frozen=True)
class Family:
    """The designs in which other columns take the outcome's place, each on its own rows."""

    outcomes: list[Design]
    pretreatment: list[Design]
    rows: Index
    """The rows of the data that any of them, or the job itself, may use."""
    variance: Variance
