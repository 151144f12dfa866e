"""Partially linear regression (Robinson 1988; Chernozhukov et al. 2018, section 4.1).

    Y = θ'D + g(X) + ε,    E[ε | D, X] = 0

Its moment is (D − E[D|X]) · (Y − E[Y|X] − θ'(D − E[D|X])).
"""

from ivstack.models.base import Wording
from ivstack.models.pliv import PartiallyLinear


class Regression(PartiallyLinear):
    wording = Wording("partially linear regression")
    source, counterpart, refuses_linear_collapse = "treatment", "pliv", False


MODEL = Regression
