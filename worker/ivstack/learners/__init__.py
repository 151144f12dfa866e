"""Learners of E[target | controls], by their kinds in a spec.

A file imports its library inside the functions that fit, since the API needs only the rest.
"""

from ivstack.learners import ols, penalized, spline, trees
from ivstack.learners.base import Kind

KINDS: dict[str, Kind] = {
    "ols": ols,
    "lasso": penalized,
    "ridge": penalized,
    "elastic_net": penalized,
    "spline": spline,
    "xgboost": trees,
    "random_forest": trees,
}
