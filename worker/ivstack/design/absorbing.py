"""Which fixed effects a job absorbs, and which rows that leaves."""

from collections.abc import Container

import numpy as np

from ivstack.data.fixed_effects import large_categories, merged, rare_levels, singletons
from ivstack.data.selection import Selection, require_rows
from ivstack.models.base import Model
from ivstack.numerics.arrays import Index
from ivstack.numerics.grouping import Grouping
from ivstack_schemas.problem import quoted
from ivstack_schemas.spec import Spec


def absorb(chosen: Selection, spec: Spec, model: type[Model]) -> tuple[Selection, list[Grouping]]:
    def discrete(skipped: Container[str]) -> tuple[dict[str, Index], dict[str, Index]]:
        return chosen.discrete({name for name in spec.controls if name not in skipped})

    effects = [chosen.grouping(entry, spec.controls) for entry in spec.fixed_effects]
    listed = {name for effect in effects for name in effect.controls}
    large = list(large_categories(*discrete(listed), chosen.clusters))
    if not model.absorbs(spec, large, chosen.clusters):
        return chosen, effects
    effects = merged(effects + large)
    if effects and (alone := singletons(effects)).any():
        kept, names = np.flatnonzero(~alone), quoted(effect.name for effect in effects)
        cause = f" {alone.sum():,} are alone in their level of the fixed effects {names}."
        require_rows(len(kept), chosen.total, cause)
        chosen, effects = chosen.without_singletons(kept), [each.take(kept) for each in effects]
    absorbed = {name for effect in effects for name in effect.controls}
    return chosen, [*effects, *rare_levels(*discrete(absorbed), chosen.clusters, effects)]
