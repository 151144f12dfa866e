"""The average effect on compliers (Frölich 2007; Chernozhukov et al. 2018, section 5.2).

θ is the binary instrument's average effect on the outcome, over that on the binary treatment.
"""

from collections.abc import Mapping

from ivstack.arrays import Vector
from ivstack.inference.reduced_form import Moments
from ivstack.models import arms
from ivstack.models.base import Nuisance, Roles


def nuisances(roles: Roles) -> dict[str, Nuisance]:
    (d,), (z,) = roles.treatments, roles.instruments
    return (
        arms.means("outcome", roles.outcome, roles, z)
        | arms.means("treatment", d, roles, z, "probability")
        | arms.propensity("instrument", roles, z)
    )


def identifying(roles: Roles) -> tuple[str, ...]:
    return roles.instruments + roles.treatments


def moments(roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]) -> Moments:
    by_z = arms.Arms(roles.instruments[0], roles, values, residuals)
    effects = by_z.effect_on(roles.outcome), by_z.effect_on(roles.treatments[0])
    return Moments.of_ratio(*effects, by_z.weighting)
