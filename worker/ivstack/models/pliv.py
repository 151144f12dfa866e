"""The partially linear IV model (Chernozhukov et al. 2018, section 4.2).

    Y = θ'D + g(X) + ε,    E[ε | Z, X] = 0

Its moment is (Z − E[Z|X]) · (Y − E[Y|X] − θ'(D − E[D|X])).
"""

from ivstack.inference.moments import Moments
from ivstack.models.base import Columns, Model, Nuisance, Roles, Wording


class PartiallyLinear(Model):
    wording = Wording("partially linear IV")

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        means = [
            Nuisance("outcome", roles.outcome, roles.controls),
            *(Nuisance("treatment", name, roles.controls) for name in roles.treatments),
            *(Nuisance("instrument", name, roles.controls) for name in roles.instruments),
        ]
        return {mean.target: mean for mean in means}

    def moments(self, roles: Roles, values: Columns, residuals: Columns) -> Moments:
        return roles.regression(residuals)


MODEL = PartiallyLinear
