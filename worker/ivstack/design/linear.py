"""The regression on linear controls: the basis of 2SLS, and of what counts as redundant."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from ivstack.data.cells import Controls
from ivstack.learners.polynomial.least_squares import Projection
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import Matrix, Vector
from ivstack.numerics.points import Points
from ivstack.numerics.pooled import Column, Pooled


@dataclass(frozen=True)
class Target:
    values: Column
    within: Column
    """With the fixed effects taken out."""
    residuals: Column
    """With the linear controls taken out too."""

    @cached_property
    def ends(self) -> Vector:
        """The least and the greatest of `within`."""
        values = Pooled.of(self.within).values
        return np.array([values.min(), values.max()])


class Linear:
    def __init__(self, controls: Controls, points: Points) -> None:
        self.controls, self._points = controls, points
        dictionary = Dictionary.of(controls.columns)
        self._projection = Projection(dictionary, controls, points)
        self._owners = ["", *(controls.names[term[0][0]] for term in dictionary.terms)]
        self.slopes = [self._owners[at] for at in self._projection.kept[1:]]
        """The control behind each term that is not redundant."""

    @cached_property
    def conditioner(self) -> Matrix:
        """It turns the linear terms into an orthonormal set."""
        kept, factor = self._projection.kept, self._projection.factor
        return solve_triangular(factor, np.eye(len(self._owners))[kept], trans="T")

    def partial_out(self, columns: Mapping[str, Column]) -> dict[str, Target]:
        found: dict[str, Target] = {}
        for pools in dict.fromkeys(Pooled.of(each).pools for each in columns.values()):
            own = {n: x.values for n, c in columns.items() if (x := Pooled.of(c)).pools is pools}
            linear = self
            if pools:
                linear = Linear(self.controls, self._points.over(pools.example, pools.weights))
            within = list(map(linear._points.absorb, own.values()))
            each = zip(own, within, linear._projection.residuals(within), strict=True)
            for name, *forms in each:
                found[name] = Target(
                    columns[name], *(Pooled(x, pools) if pools else x for x in forms)
                )
        return {name: found[name] for name in columns}

    def culprits(self, target: Target) -> set[str]:
        """The controls that have a part in its fit."""
        parts = (
            np.abs(self._projection.coefficients([target.within[:]])[0]) * self._projection.norms
        )
        used = np.flatnonzero(parts > 1e-5 * parts[1:].max(initial=0))
        return {self._owners[at] for at in used} - {""}
