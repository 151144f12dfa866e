"""Partially linear regression (Robinson 1988; Chernozhukov et al. 2018, section 4.1).

    Y = θ'D + g(X) + ε,    E[ε | D, X] = 0

Its moment is (D − E[D|X]) · (Y − E[Y|X] − θ'(D − E[D|X])).
"""

from collections.abc import Mapping

import numpy as np

from ivstack.arrays import Vector
from ivstack.inference.reduced_form import Moments
from ivstack.models import pliv
from ivstack.models.base import Roles

nuisances = pliv.nuisances


def identifying(roles: Roles) -> tuple[str, ...]:
    return roles.treatments


def moments(roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]) -> Moments:
    treatments = np.array([residuals[name] for name in roles.treatments])
    return Moments(residuals[roles.outcome], treatments, instruments=treatments)
