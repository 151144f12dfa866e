"""The partially linear IV model (Chernozhukov et al. 2018, section 4.2).

    Y = θ'D + g(X) + ε,    E[ε | Z, X] = 0

Its moment is (Z − E[Z|X]) · (Y − E[Y|X] − θ'(D − E[D|X])).
"""

from collections.abc import Mapping

import numpy as np

from ivstack.arrays import Vector
from ivstack.inference.reduced_form import Moments
from ivstack.models.base import Nuisance, Roles


def nuisances(roles: Roles) -> dict[str, Nuisance]:
    means = [
        Nuisance("outcome", roles.outcome, roles.controls),
        *(Nuisance("treatment", name, roles.controls) for name in roles.treatments),
        *(Nuisance("instrument", name, roles.controls) for name in roles.instruments),
    ]
    return {mean.target: mean for mean in means}


def identifying(roles: Roles) -> tuple[str, ...]:
    return roles.instruments


def moments(roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]) -> Moments:
    return Moments(
        outcome=residuals[roles.outcome],
        treatments=np.array([residuals[name] for name in roles.treatments]),
        instruments=np.array([residuals[name] for name in roles.instruments]),
    )
