"""The job as posted, and its checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ivstack.arrays import Vector
from ivstack.data.folds import PLACEBO_STREAM
from ivstack.data.leniency import needs_leniency
from ivstack.data.naming import unused
from ivstack.data.sample import Sample
from ivstack.models.base import Roles
from ivstack_schemas.spec import Spec


@dataclass(frozen=True)
class Scenario:
    instrument: Literal["observed", "placebo"]
    roles: Roles
    forbidden_interactions: tuple[tuple[str, ...], ...]


def list_scenarios(
    spec: Spec, sample: Sample, instruments: Sequence[str], placebos: Sequence[str]
) -> list[Scenario]:
    """The job itself, then its checks. With no constraints, the first two may be equal.

    `instruments` are those of 2SLS.
    """
    observed = Roles(
        spec.outcome, tuple(spec.treatments), tuple(instruments), tuple(spec.controls), spec.trim
    )
    placebo = replace(observed, instruments=tuple(placebos))
    if spec.traits.learns_instrument:
        judges = tuple(name for name in spec.instruments if needs_leniency(sample, name))
        plain = tuple(name for name in spec.instruments if name not in judges)
        observed = replace(observed, instruments=plain, judges=judges)
    sets = tuple(map(tuple, spec.forbidden_interactions))
    constraints = [sets, ()] if spec.checks.unconstrained else [sets]
    found = [Scenario("observed", observed, each) for each in constraints]
    if placebos:
        found += [Scenario("placebo", placebo, each) for each in dict.fromkeys(constraints)]
    return found


def name_placebos(spec: Spec, instruments: Sequence[str]) -> list[str]:
    """One for each treatment, since each needs an instrument."""
    taken, names = (
        [spec.outcome, *spec.treatments, *instruments, *spec.instruments, *spec.controls],
        list[str](),
    )
    for _ in spec.treatments if spec.checks.placebo else []:
        names.append(unused("placebo", taken + names))
    return names


def draw_placebos(sample: Sample, spec: Spec, names: Sequence[str]) -> dict[str, Vector]:
    random = np.random.default_rng([spec.seed, PLACEBO_STREAM])
    columns = spec.checks.placebo.columns if spec.checks.placebo else []
    total = sum(sample.values[name] for name in columns)
    return {name: total + random.random(sample.size) for name in names}
