"""A categorical instrument with many levels, such as judges, as one number a row.

A row's leniency is the treatment's mean in its level, from other rows alone. Leaving out only the
row itself is not enough under fixed effects, since taking them out brings the row back in. So the
rows are halved at random, the effects are taken out within each half, and each half gets the other
one's means. No row's error then reaches its own instrument, whatever the effects and the weights.
An average over many halvings regains the precision.

It must enter the first stage linearly. Within a level, a higher leniency tells of a lower treatment
in the row itself, and a flexible learner that finds this leads back to least squares.
"""

from dataclasses import replace

import numpy as np

from ivstack.data.folds import LENIENCY_STREAM, draw_folds
from ivstack.data.sample import Sample
from ivstack.numerics.absorption import Absorber
from ivstack.numerics.arrays import (
    Index,
    Matrix,
    Vector,
    group,
    is_nested,
    means_by,
    renumber,
    sums,
)
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import FEW_LEVELS, HALVED_ROWS, HALVINGS

TOLERANCE = 1e-8


def needs_leniency(sample: Sample, name: str) -> bool:
    """Whether learners would know too little of the levels in the fold that they predict."""
    if name not in sample.levels:
        return False
    unseen = sample.units is not None and is_nested(_level(sample, name), sample.units)
    return unseen or len(sample.levels[name]) > FEW_LEVELS


def level_means(sample: Sample, name: str, values: Vector) -> Vector:
    return means_by(_level(sample, name), values, sample.weights)


def leniency(sample: Sample, name: str, residuals: Vector, seed: int) -> Matrix:
    """The leniency in the treatment's `residuals`, and then its noise, which is the leniency in
    residuals with random signs. The noise is left at zero if clusters hold the levels, since their
    covariance allows for it."""
    level, weights = _level(sample, name), sample.weights
    effects = sample.fixed_effects or [Grouping("", np.zeros(sample.size, np.intp))]
    across = [each for each in sample.clusters if not _holds(each, level)]
    units = min(across, key=np.max, default=None)
    count = int(np.clip(HALVED_ROWS // len(level), *HALVINGS))
    signs = 2 * draw_folds(sample.size, units, 2, [seed, LENIENCY_STREAM, count]) - 1
    columns = [residuals, signs * residuals] if len(across) == len(sample.clusters) else [residuals]
    found = np.zeros((2, sample.size))
    for number in range(count):
        half = draw_folds(sample.size, units, 2, [seed, LENIENCY_STREAM, number])
        halved = [replace(each, level=renumber(2 * each.level + half)[1]) for each in effects]
        absorber = Absorber(halved, weights)
        key, size = 2 * level + half, 2 * level.max() + 2
        left = [absorber.residuals(column, TOLERANCE) for column in columns]
        sizes, totals = sums(key, weights, size), [sums(key, weights * each, size) for each in left]
        # Means of few rows are shrunk, by the variance within levels over that between them.
        between = float(totals[0][::2] @ totals[0][1::2] / (sizes[::2] @ sizes[1::2] + 1e-300))
        within = float(np.average(left[0] ** 2, weights=weights)) + 1e-300
        sizes += within / max(between, within / 100) / 2
        for row, total in zip(found, totals, strict=False):
            row += absorber.residuals((total / sizes)[key ^ 1], TOLERANCE) / count
    return found


def _level(sample: Sample, name: str) -> Index:
    return sample.values[name].astype(np.intp)


def _holds(clusters: Index, level: Index) -> bool:
    """Whether most pairs within a level share a cluster, as when those are the judges or their
    courts. Halves that kept such clusters whole would leave nothing to learn from."""
    shared, every = (np.bincount(codes) for codes in (group([level, clusters], len(level)), level))
    return bool(2 * shared @ (shared - 1) >= every @ (every - 1))
