"""Which fixed effects a job absorbs, and which rows that leaves."""

import numpy as np

from ivstack.data.fixed_effects import large_categories, merged, rare_levels, singletons
from ivstack.data.selection import Selection, require_rows
from ivstack.numerics.grouping import Grouping
from ivstack_schemas.problem import quoted
from ivstack_schemas.spec import Spec

Absorbing = tuple[Selection, list[Grouping]]


def listed_and_large(chosen: Selection, spec: Spec) -> tuple[list[Grouping], list[Grouping]]:
    """The spec's fixed effects, and the large categories among its other controls."""
    listed = [chosen.grouping(entry, spec.controls) for entry in spec.fixed_effects]
    return listed, list(large_categories(*chosen.discrete(_others(spec, listed)), chosen.clusters))


def absorb(chosen: Selection, spec: Spec) -> Absorbing:
    listed, large = listed_and_large(chosen, spec)
    effects = merged(listed + large)
    if effects and (alone := singletons(effects)).any():
        kept, names = np.flatnonzero(~alone), quoted(effect.name for effect in effects)
        cause = f" {alone.sum():,} are alone in their level of the fixed effects {names}."
        require_rows(len(kept), chosen.total, cause)
        chosen, effects = chosen.within(kept), [each.take(kept) for each in effects]
    rare = rare_levels(*chosen.discrete(_others(spec, effects)), chosen.clusters, effects)
    return chosen, [*effects, *rare]


def _others(spec: Spec, effects: list[Grouping]) -> set[str]:
    return {*spec.controls} - {name for effect in effects for name in effect.controls}
