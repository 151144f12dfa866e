"""The job as posted, and its checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ivstack.data.cells import Control, describe
from ivstack.data.folds import PERMUTATION_STREAM, PLACEBO_STREAM
from ivstack.data.naming import unused
from ivstack.data.sample import Sample
from ivstack.models.base import Model, Roles
from ivstack.numerics.arrays import Vector
from ivstack_schemas.spec import Spec


@dataclass(frozen=True)
class Scenario:
    instrument: Literal["observed", "placebo"]
    roles: Roles
    forbidden_interactions: tuple[tuple[str, ...], ...]


def list_scenarios(model: Model, linear: Sequence[str] | None = None) -> list[Scenario]:
    """The job itself, then its checks. With no constraints, the first two may be equal.

    `linear` are the instruments that 2SLS keeps, by default all.
    """
    spec, placebos = model.spec, list[str]()
    instruments = tuple(model.instruments(linear))
    roles = Roles(spec.outcome, tuple(spec.treatments), instruments, tuple(spec.controls))
    sets = tuple(map(tuple, spec.forbidden_interactions))
    constraints = [sets, ()] if spec.checks.unconstrained else [sets]
    found = [Scenario("observed", roles, each) for each in constraints]
    if spec.checks.placebo:
        for _ in spec.treatments:  # Each needs an instrument.
            placebos.append(unused("placebo", [*model.sample.values, *instruments, *placebos]))
        roles = replace(roles, instruments=tuple(placebos))
        found += [Scenario("placebo", roles, each) for each in dict.fromkeys(constraints)]
    return found


def further_features(model: Model) -> list[Control]:
    """The columns besides the controls that some learner is given."""
    nuisances = model.nuisances(list_scenarios(model)[0].roles).values()
    names = {name for each in nuisances for name in each.features} - {*model.spec.controls}
    return describe(model.sample, list(names))


def draw_placebos(sample: Sample, spec: Spec, last: Scenario) -> dict[str, Vector]:
    if not spec.checks.placebo:
        return {}
    random = np.random.default_rng([spec.seed, PLACEBO_STREAM])
    total = sum(sample.values[name] for name in spec.checks.placebo.columns)
    return {name: total + random.random(sample.size) for name in last.roles.instruments}


def shuffled(sample: Sample, spec: Spec) -> Sample:
    """With the instruments shuffled together within the fixed effect that has the most levels.
    What that leaves of them is absorbed, so they can then predict nothing."""
    levels = (effect.level for effect in sample.fixed_effects if effect.intercept)
    level = max(levels, key=np.max, default=np.zeros(sample.size, np.intp))
    luck = np.random.default_rng([spec.seed, PERMUTATION_STREAM]).random(sample.size)
    source = np.lexsort([luck, level])[np.argsort(np.argsort(level, kind="stable"))]
    moved = {name: sample.values[name][source] for name in spec.instruments}
    return replace(sample, values=sample.values | moved, by_level=None, by_values=[])
