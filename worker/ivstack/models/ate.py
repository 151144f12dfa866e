"""The average effect of a binary treatment (Chernozhukov et al. 2018, section 5.1).

With m = P(D = 1|X), and g₀ and g₁ the outcome's means in each arm, its moment is

    g₁ − g₀ + D(Y − g₁)/m − (1 − D)(Y − g₀)/(1 − m) − θ
"""

from collections.abc import Mapping

from ivstack.arrays import Vector
from ivstack.inference.reduced_form import Moments
from ivstack.models import arms, plr
from ivstack.models.base import Nuisance, Roles

identifying = plr.identifying


def nuisances(roles: Roles) -> dict[str, Nuisance]:
    (d,) = roles.treatments
    return arms.means("outcome", roles.outcome, roles, d) | arms.propensity("treatment", roles, d)


def moments(roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]) -> Moments:
    by_d = arms.Arms(roles.treatments[0], roles, values, residuals)
    return Moments.of_ratio(by_d.effect_on(roles.outcome), by_d.population, by_d.weighting)
