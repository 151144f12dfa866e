"""What the models that compare two arms share: means within each, weighted by the propensity."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from ivstack.arrays import Vector
from ivstack.inference.overlap import Weighting
from ivstack.models.base import Arm, Nuisance, Roles
from ivstack_schemas.spec import Role


def means(
    role: Role, target: str, roles: Roles, arm: str, kind: Literal["mean", "probability"] = "mean"
) -> dict[str, Nuisance]:
    return {
        _name(target, arm, value): Nuisance(role, target, roles.controls, Arm(arm, value), kind)
        for value in (0, 1)
    }


def propensity(role: Role, roles: Roles, arm: str) -> dict[str, Nuisance]:
    return {arm: Nuisance(role, arm, roles.controls, kind="probability")}


class Arms:
    """The rows in which `column` is 1 against the others, for all rows or for those with 1."""

    def __init__(
        self,
        column: str,
        roles: Roles,
        values: Mapping[str, Vector],
        residuals: Mapping[str, Vector],
        treated_only: bool = False,
    ) -> None:
        self._column, self._residuals, arm = column, residuals, values[column]
        self._arm = arm
        raw, least = arm - residuals[column], max(roles.trim, 1e-12)
        m = np.clip(raw, least, 1 - least)
        self.population: Vector = arm if treated_only else np.ones(len(arm))
        tilt = m if treated_only else 1.0
        self._representer = tilt * (arm / m - (1 - arm) / (1 - m))
        self.weighting = Weighting(
            arm=arm,
            propensity=raw,
            trim=roles.trim,
            treated_only=treated_only,
            representer=self._representer,
            contrast=self.population * tilt / (m * (1 - m)),
            errors=self._errors(roles.outcome)[1],
        )

    def effect_on(self, target: str) -> Vector:
        """Each row's doubly robust signal: g₁ − g₀ in the population, plus its weighted error."""
        difference, own = self._errors(target)
        return self.population * difference + self._representer * own

    def _errors(self, target: str) -> tuple[Vector, Vector]:
        """g₁ − g₀, and each row's error in its own arm."""
        zero, one = (self._residuals[_name(target, self._column, value)] for value in (0, 1))
        return zero - one, np.where(self._arm, one, zero)


def _name(target: str, arm: str, value: int) -> str:
    return f"{target} | {arm} = {value}"
