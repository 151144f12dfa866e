"""Whether treatment effects that were estimated on disjoint sets of rows are equal."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import block_diag, csr_array
from scipy.special import fdtrc

from ivstack.inference.score import Score
from ivstack.inference.variances.robust import Variance, gram
from ivstack.numerics.arrays import Index, Matrix, Vector, whitener


def equality_test(parts: Sequence[tuple[Index, Score, Vector]], whole: Variance) -> float:
    """The p-value of Wald's test. `parts` are each set's rows, score and standard errors.

    A covariance from few clusters is noisy, so the reference is Hotelling's T², with degrees of
    freedom that match that noise (the HTZ test of Pustejovsky and Tipton 2018).
    """
    if len(parts) < 2:
        return np.nan
    rows, scores, errors = zip(*parts, strict=True)

    def spread(blocks: list[Matrix]) -> csr_array:
        each = block_diag(blocks, "coo")
        place = each.row, np.concatenate(rows)[each.col]
        return csr_array((each.data, place), (each.shape[0], whole.rows))

    contrasts = np.asarray(
        np.kron(np.diff(np.eye(len(parts)), axis=0), np.eye(len(errors[0]))), float
    )
    meat = whole.meat(spread([score.parts for score in scores]))
    scale = np.concatenate(errors) / (np.sqrt(np.diag(meat)) + 1e-150)
    standard = whitener(contrasts @ (meat * np.outer(scale, scale)) @ contrasts.T).T @ contrasts
    distances, count = standard @ np.concatenate([s.estimates for s in scores]), len(contrasts)
    squares = whole.totals(spread([score.influence**2 for score in scores]))
    freedom = min(_degrees_of_freedom(each, contrasts) for each in squares)
    if len(distances) < count or not (spare := freedom - count + 1) > 0:
        return np.nan
    return fdtrc(count, spare, distances @ distances * spare / freedom / count)


def _degrees_of_freedom(squares: Any, contrasts: Matrix) -> float:
    """Those of the Wishart matrix that varies as much as the contrasts' estimated covariance does
    under independent, equal errors. `squares` is each cluster's part in each variance."""
    variances = squares.sum(axis=1)
    standard = whitener(contrasts * variances @ contrasts.T).T @ contrasts * np.sqrt(variances)
    shares = csr_array(squares / variances[:, None])
    # An estimate takes this much of each of its clusters' errors into the others' residuals.
    taken = shares.copy()
    taken.data /= np.sqrt(np.maximum(1 - taken.data, 1e-9))
    noise = gram(shares) + gram(taken) ** 2 - gram(taken**2)
    angles, count = standard.T @ standard, len(contrasts)
    sizes = np.diag(angles)
    return count * (count + 1) / np.sum((angles**2 + np.outer(sizes, sizes)) * noise)
