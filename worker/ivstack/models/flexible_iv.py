"""Partially linear IV with a learned instrument (Ahrens, Hansen, Schaffer and Wiemann 2024).

    Y = θ'D + g(X) + ε,    E[ε | Z, X] = 0

With p = E[D|X,Z] and m = E[p|X], its moment is (p − m) · (Y − E[Y|X] − θ'(D − m)). Since m is
learned from the fit of p and not from D, their difference holds next to nothing of the controls.
A category with many levels is an instrument beside p − m, as in `data.leniency`.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np

from ivstack.arrays import Vector
from ivstack.data.leniency import leniency_names
from ivstack.inference.reduced_form import Moments
from ivstack.models.base import Nuisance, Roles


def nuisances(roles: Roles) -> dict[str, Nuisance]:
    means = {roles.outcome: Nuisance("outcome", roles.outcome, roles.controls)}
    for name in roles.treatments:
        p = None
        if roles.instruments:
            means[_best(name)] = p = Nuisance("treatment", name, roles.controls + roles.instruments)
        means[name] = Nuisance("treatment", name, roles.controls, through=p)
    return means | {n: Nuisance("instrument", n, roles.controls) for n in _leniencies(roles)}


def identifying(roles: Roles) -> tuple[str, ...]:
    return roles.instruments + roles.judges


def moments(roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]) -> Moments:
    learned = [residuals[d] - residuals[_best(d)] for d in roles.treatments if roles.instruments]
    echoes = [0 * each for each in learned]
    for judge, name in product(roles.judges, roles.treatments):
        noise, own = values[leniency_names(judge, name)[1]], residuals[name]
        echoes.append(own * np.linalg.norm(noise) / np.linalg.norm(own))
    return Moments(
        outcome=residuals[roles.outcome],
        treatments=np.array([residuals[name] for name in roles.treatments]),
        instruments=np.array([*learned, *(residuals[name] for name in _leniencies(roles))]),
        echoes=np.array(echoes) if roles.judges else None,
    )


def instrument_names(roles: Roles) -> tuple[str, ...]:
    learned = [f"learned for {name}" for name in roles.treatments if roles.instruments]
    return *learned, *_leniencies(roles)


def _leniencies(roles: Roles) -> list[str]:
    return [leniency_names(judge, name)[0] for judge in roles.judges for name in roles.treatments]


def _best(treatment: str) -> str:
    return f"{treatment} | instruments"
