"""Generalised least squares for the search. Where errors depend on each other within clusters,
it sees a true term far sooner, and does not take a cluster's shock for one."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from ivstack.inference.variances.clustered import by_cluster
from ivstack.numerics.arrays import Index, Matrix, Vector, is_nested
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import MOST_PERIODS, WHITE_NOISE

Whitening = Callable[[Matrix], Matrix]


def whitening(errors: Matrix, effects: Sequence[Index], clusters: Sequence[Index]) -> Whitening:
    """`errors` are orthonormal, and free of the fixed `effects`."""
    units = [each for each in effects if any(is_nested(each, way) for way in clusters)]
    for unit, period in ((a, b) for a in units for b in effects if b.max() < MOST_PERIODS):
        cells = unit * (period.max() + 1) + period
        if cells.max() < 4 * len(cells) and np.bincount(cells).max() == 1:
            return _serial(errors, cells, (unit.max() + 1, period.max() + 1))
    steps = [_random_effect(errors, each) for each in clusters]
    return lambda columns: reduce(lambda found, step: step(found), steps, columns)


def less_fit(effect: Grouping, weights: Vector, share: Vector | float = 1) -> Whitening:
    """It takes this `share` of its level's own fit out of each row."""
    count, rows = (directions := effect.directions(weights)).shape
    places = (count * effect.level[:, None] + np.arange(count)).ravel(), count * np.arange(rows + 1)
    slopes, fits = (csr_array(((directions * by).T.ravel(), *places)) for by in (weights, share))
    return lambda columns: np.subtract(columns, (fits @ (slopes.T @ columns.T)).T, order="C")


def _random_effect(errors: Matrix, level: Index) -> Whitening:
    sizes, between = np.bincount(level), np.sum(by_cluster(errors, level) ** 2) / len(errors)
    rho = np.clip(
        (between - 1) * len(level) / max(sizes @ sizes - len(level), 1), 0, 1 - WHITE_NOISE
    )
    share = 1 - (1 + sizes * rho / (1 - rho))[level] ** -0.5
    return less_fit(Grouping("", level), np.ones(len(level)), share)


def _serial(errors: Matrix, cells: Index, shape: tuple[int, int]) -> Whitening:
    """For a panel, from the covariance of its periods, whose order need not be known."""

    def grid(columns: Matrix) -> Matrix:
        found = np.zeros((len(columns), shape[0] * shape[1]))
        found[:, cells] = columns
        return found.reshape(-1, shape[1])

    sizes, axes = np.linalg.eigh(grid(errors).T @ grid(errors))
    root = axes / np.sqrt(sizes / sizes.mean() + WHITE_NOISE + len(sizes) / shape[0] / 4) @ axes.T
    return lambda columns: (grid(columns) @ root).reshape(-1, shape[0] * shape[1]).take(cells, 1)
