"""A spec checked against its data: the one way in, for the API, the workers and the library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ivstack.balancing.basis import Basis
from ivstack.balancing.terms import Shapes, Terms
from ivstack.data.cells import Cells, find_cells
from ivstack.data.fixed_effects import coefficients
from ivstack.data.sample import Sample
from ivstack.data.selection import sample_of, select
from ivstack.data.table import Table
from ivstack.design.dependence import dependence_of, with_lags
from ivstack.design.learners import reach_of, with_learners
from ivstack.design.leave_out import leave_out_moments
from ivstack.design.limits import check_design, check_work
from ivstack.design.linear import Linear, Target
from ivstack.design.scenarios import Scenario, draw_placebos, list_scenarios, shuffled
from ivstack.design.screening import Screening
from ivstack.design.splitting import splitting
from ivstack.inference.events import rare_rows
from ivstack.inference.moments import Moments
from ivstack.inference.variances import Variance
from ivstack.language import resolve
from ivstack.language.derived import Derived
from ivstack.language.dummies import balance_columns, baselines, with_dummies
from ivstack.language.lineage import endogenous_controls, powers_of_sums
from ivstack.learners.base import Reach
from ivstack.learners.points import Points
from ivstack.models import model_named
from ivstack.models.base import Arm, Model, Roles
from ivstack.numerics.arrays import Index, Mask, Vector, mean_and_spread
from ivstack.numerics.pooled import condensed
from ivstack_schemas.limits import Limits
from ivstack_schemas.result import BALANCED
from ivstack_schemas.spec import Checks, Spec
from ivstack_schemas.validation import parse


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


def prepare(table: Table, spec: Spec | Mapping[str, Any], limits: Limits | None = None) -> Design:
    """Refuses all that can be known without fitting. `limits` default to the environment's."""
    limits, table = limits or Limits.load(), table.remembering()
    design, derived = _prepare(table, parse(Spec, spec), limits)
    spec = design.spec
    balanced = balance_columns(spec, derived)
    check_work(design.model, limits, 1 + len(spec.other_outcomes) + len(balanced))
    if spec.family:
        outcomes = [_member(table, design, limits, name) for name in spec.other_outcomes]
        pretreatment = [_member(table, design, limits, *each, 1) for each in balanced.items()]
        anyone = spec.model_copy(update={"outcome": spec.treatments[0]})
        chosen = select(*derived.read(anyone.columns(derived.names)), anyone)
        plain = spec if spec.variance_columns else spec.model_copy(update={"variance": None})
        design.family = Family(outcomes, pretreatment, chosen.rows, dependence_of(plain, chosen))
        design.columns = derived.stored([*spec.columns(derived.names), *spec.family])
    return design


def _member(
    table: Table,
    job: Design,
    limits: Limits,
    outcome: str,
    expression: str | None = None,
    repetitions: int | None = None,
) -> Design:
    spec, others = job.spec, {job.spec.outcome, *job.spec.family} - {outcome}
    changes = {
        "outcome": outcome,
        "derived": spec.derived | ({outcome: expression} if expression else {}),
        "ones": {name: one for name, one in spec.ones.items() if name not in others},
        "categorical": [name for name in spec.categorical if name not in spec.family],
        "repetitions": repetitions or spec.repetitions,
    }
    alone = {"other_outcomes": [], "checks": Checks(), "by": None, "keep_residuals": False}
    return _prepare(table, spec.model_copy(update=changes | alone), limits, job)[0]


def _prepare(
    table: Table, spec: Spec, limits: Limits, like: Design | None = None
) -> tuple[Design, Derived]:
    """If it has the rows and the controls of the design that it is `like`, it shares their work."""
    kind = model_named(spec.model)
    spec, derived = resolve(spec, table, limits, kind)
    kind.check(spec := kind.completed(spec))
    used = spec.columns(derived.names)
    chosen = select(*derived.read(used), spec)
    if whole := with_dummies(spec, derived, chosen):
        return _prepare(table, whole, limits, like)

    def is_like(job: Design) -> bool:
        return np.array_equal(chosen.rows, job.sample.rows) and spec.controls == job.spec.controls

    if like and kind.is_regression and is_like(like):
        effects = like.sample.fixed_effects
    else:
        chosen, effects = kind.absorb(chosen, spec)
        like = like if like and is_like(like) else None
    spec = with_lags(spec, chosen)
    dependence = like.dependence if like else dependence_of(spec, chosen)
    sample = sample_of(chosen, effects, spec, like.sample if like else None)
    sample = replace(sample, clusters=list(dependence.clusters))
    sample.described.update(like.sample.described if like else {})
    sample.notes.extend(
        [*derived.notes, *endogenous_controls(spec, derived), *powers_of_sums(spec)]
    )
    sample.notes.extend(baselines(spec, derived, sample.rows))
    model = kind(spec, sample)
    model.check_sample()
    check_design(model, limits)
    spec = with_learners(model, limits).model_copy(update=model.defaults() | splitting(model))
    design = Design(spec, sample, derived.stored(used), dependence, like=like)
    if like:
        design._cells, design._points, design._linear = like._cells, like._points, like._linear
    return design, derived
