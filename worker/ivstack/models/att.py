"""The average effect on the treated (Chernozhukov et al. 2018, section 5.1).

With m = P(D = 1|X), and g₀ the outcome's mean among the untreated, its moment is

    D(Y − g₀ − θ) − m(1 − D)(Y − g₀)/(1 − m)

The mean among the treated cancels from it, and serves the robustness value alone.
"""

from collections.abc import Mapping

from ivstack.arrays import Vector
from ivstack.inference.reduced_form import Moments
from ivstack.models import arms, ate
from ivstack.models.base import Roles

nuisances = ate.nuisances
identifying = ate.identifying


def moments(roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]) -> Moments:
    by_d = arms.Arms(roles.treatments[0], roles, values, residuals, treated_only=True)
    return Moments.of_ratio(by_d.effect_on(roles.outcome), by_d.population, by_d.weighting)
