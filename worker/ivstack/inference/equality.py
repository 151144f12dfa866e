"""Whether effects that were estimated on disjoint sets of rows are equal."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import block_diag, csr_array
from scipy.special import fdtrc

from ivstack.arrays import Index, Matrix, whitener
from ivstack.inference.covariance import Covariance
from ivstack.inference.reduced_form import ReducedForm
from ivstack.inference.two_stage import two_stage


def equality_test(parts: Sequence[tuple[Index, ReducedForm]], whole: Covariance) -> float:
    """The p-value of Wald's test. `parts` are each set's rows and its reduced form.

    A covariance of many effects from few clusters is noisy, so the reference is Hotelling's T²,
    with degrees of freedom that match that noise (Pustejovsky and Tipton 2018).
    """
    if len(parts) < 2:
        return math.nan
    fits = [two_stage(form) for _, form in parts]
    estimates, errors = (np.concatenate([fit[at] for fit in fits]) for at in (0, 1))
    scores = [fit[2] * form.errors(fit[0]) for fit, (_, form) in zip(fits, parts, strict=True)]
    joint = whole.take(np.concatenate([rows for rows, _ in parts]), whole.absorbed)
    treatments = len(estimates) // len(parts)
    contrasts = np.kron(np.diff(np.eye(len(parts)), axis=0), np.eye(treatments))
    covariance = _correlation(joint.meat(csr_array(block_diag(scores)))) * np.outer(errors, errors)
    standard = contrasts @ estimates @ whitener(contrasts @ covariance @ contrasts.T)

    units, count = np.array([form.dependence.units for _, form in parts]), len(contrasts)
    shared = units.sum() / joint.units  # The sets that a cluster reaches into.
    even = len(parts) ** 2 / np.sum(1 / (units - 1)) / shared
    freedom = even * (count + 1) / count / (1 + 1 / min(shared * treatments, count))
    spare = freedom - count + 1
    if len(standard) < count or spare <= 0:
        return math.nan
    return fdtrc(count, spare, standard @ standard * spare / freedom / count)


def _correlation(covariance: Matrix) -> Matrix:
    spread = np.sqrt(np.diag(covariance)) + 1e-150
    return covariance / np.outer(spread, spread)
