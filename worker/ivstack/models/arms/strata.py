"""One fixed effect as strata: groups within which the arms are compared."""

import numpy as np
from scipy.special import expit, logit

from ivstack.data.absorbing import Absorbing, listed_and_large
from ivstack.data.selection import Selection, require_rows
from ivstack.models.base import wrong_model
from ivstack.numerics.arrays import Index, Matrix, Vector, group, is_nested, means_by
from ivstack_schemas.problem import quoted
from ivstack_schemas.spec import Spec


def stratify(chosen: Selection, spec: Spec, other: str) -> Absorbing:
    """Drops the strata that lack an arm. `other` is the model for designs with more effects.

    K levels left to the learners bias the estimate by about K/n, beside an error of 1/√n. So a
    control with more than √n levels makes strata too.
    """
    effects, large = listed_and_large(chosen, spec)
    for each in large:
        nested = any(is_nested(each.level, clusters) for clusters in chosen.clusters)
        if nested or each.levels**2 > len(each.level):
            effects.append(each)
    if effects[1:] or any(each.slopes for each in effects):
        reason = (
            "can absorb only one fixed effect, as strata, and no slopes, but this design needs "
            f"{quoted([*spec.fixed_effects, *(e.name for e in effects if e.reason)])}. An effect "
            "with few levels can be a categorical control"
        )
        raise wrong_model(spec, reason, other)
    if not effects:
        return chosen, []
    (strata,), names = effects, spec.instruments or spec.treatments
    columns = [(chosen.typed.labels | chosen.typed.numbers)[name].to_numpy() for name in names]
    arm = group(columns, len(strata.level))
    if (arms := arm.max() + 1) > len(names) + 1:  # They are no dummies, which is refused later.
        return chosen, effects
    whole = np.bincount(np.unique(strata.level * arms + arm) // arms) == arms
    kept = np.flatnonzero(whole[strata.level])
    cause = f" {np.sum(~whole):,} of the {len(whole):,} strata of '{strata.name}' lack an arm"
    require_rows(len(kept), chosen.total, f"{cause} of {quoted(names)}.")
    if not whole.all():
        chosen.typed.notes.append(
            f"{cause.strip()}, so their {len(arm) - len(kept):,} rows were dropped. The effect is "
            "that in the other strata."
        )
    return chosen.within(kept, strata_dropped=int(np.sum(~whole))), [strata.take(kept)]


class Strata:
    """Learners fit what the strata leave of a column. This puts the strata back."""

    def __init__(self, level: Index, weights: Vector, arms: Matrix) -> None:
        self._level, self._weights, self._arms = level, weights, arms
        self.shares = np.array(list(map(self.means, arms)))
        """Each arm's share of each row's stratum."""

    def means(self, values: Vector) -> Vector:
        return means_by(self._level, values, self._weights)

    def propensities(self, linear: Matrix) -> Matrix:
        """The controls' part of a `linear` fit goes into the log odds, where it cannot take a
        stratum with an extreme share beyond 0 or 1."""
        spreads = np.average(self.shares * (1 - self.shares), 1, self._weights)
        return expit(logit(self.shares) + (linear - self.shares) / spreads[:, None])

    def errors(self, left: Matrix) -> Matrix:
        """`left` is what each arm's fit leaves. Each stratum and each arm gets its constant."""
        own, roots = np.sum(left * self._arms, axis=0), np.sqrt(self._weights)
        left, own = left - self.means(own), own - self.means(own)
        gaps = np.linalg.lstsq(((self._arms - self.shares)[1:] * roots).T, own * roots)[0]
        return left - np.r_[0, gaps][:, None] + gaps @ self.shares[1:]
