"""The effects of each cohort in each period, and their means: overall and since the start."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ivstack.inference.moments import Moments
from ivstack.inference.variances.clustered import by_cluster
from ivstack.models.did.contrast import Adjustment, Contrast, contrast
from ivstack.models.did.panel import Block, Panel
from ivstack.numerics.arrays import Index, Matrix, Vector, sums
from ivstack.thresholds import MOST_LEVERAGE


class Sums(NamedTuple):
    """Each unit's weighted parts in some means of effects, each (means, units)."""

    gains: Matrix
    counts: Matrix
    noise: Matrix
    """What it adds as a peer."""
    scored: Matrix
    """The same, allowing for leverage."""
    squares: Matrix
    """Its squared weights as a peer."""

    def add(self, places: Index, block: Block, found: Contrast, own: Vector) -> None:
        """`places` are the means to which the block's periods belong."""
        for place, gains, errors in zip(places, found.gains, found.errors, strict=True):
            self.gains[place][block.cohort] += own * gains
            self.counts[place][block.cohort] += own
            self.noise[place][block.peers] -= found.weights * errors
            self.scored[place][block.peers] -= found.scored * errors
            self.squares[place][block.peers] += found.weights**2


@dataclass
class Effects:
    moments: Moments
    """θ is the mean effect on the treated rows that have peers."""
    leaning: Vector
    """The weight of each row's outcome in it."""
    overlap: dict[str, float]
    events: Sums | None
    """By the periods since the base, which is the middle one."""
    cells: list[dict[str, Any]] = field(default_factory=list)


def effects(panel: Panel, values: Vector, by: Adjustment, in_full: bool = False) -> Effects:
    """Only `in_full` are the periods before treatment compared, and the single effects kept."""
    (periods, units), outcome = panel.shape, panel.wide(values)
    gains, counted, noise, leaning = np.zeros((4, periods, units))
    events = Sums(*np.zeros((5, 2 * periods - 1, units))) if in_full else None
    cells, poor, clipped = list[dict[str, Any]](), 0.0, 0
    for block in panel.blocks(in_full):
        found, own = contrast(panel, block, outcome, by), panel.weights[block.cohort]
        later = block.periods > block.base
        for at in np.flatnonzero(later):
            period = block.periods[at]
            gains[period][block.cohort], counted[period][block.cohort] = found.gains[at], 1
            noise[period][block.peers] -= found.scored * found.errors[at]
            leaning[period][block.peers] -= found.weights
        leaning[block.base][block.peers] += later.sum() * found.weights
        leaning[block.base][block.cohort] -= later.sum() * own
        poor = poor + later.sum() * (own @ found.poor)
        clipped = clipped + later.sum() * found.clipped.sum()
        if events and block.is_dated:
            events.add(block.periods - block.base + periods - 1, block, found, own)
            cells += _cells(panel, block, found)
    totals = counted.sum(axis=0) * panel.weights
    inflation = own_factor(by_cluster(totals[None], panel.clusters))[0, panel.clusters]
    rows, ones = panel.long, np.ones((1, len(values)))
    scored = Moments(
        rows(inflation * gains + noise / panel.weights), rows(inflation * counted)[None], ones
    )
    moments = Moments(
        rows(gains), rows(counted)[None], ones, False, adjusted=replace(scored, intercept=False)
    )
    overlap = {"clipped": int(clipped), "poor_share": poor / (totals.sum() or 1)}
    return Effects(moments, rows(leaning + counted * panel.weights), overlap, events, cells)


def own_factor(counts: Matrix) -> Matrix:
    """A treated cluster has its share in each mean, which hides that much of its own noise."""
    shares = counts / (counts.sum(axis=1, keepdims=True) + 1e-300)
    return (1 - np.minimum(shares, MOST_LEVERAGE)) ** -0.5


def _cells(panel: Panel, block: Block, found: Contrast) -> list[dict[str, Any]]:
    """A cohort in one cluster has no standard error."""
    own, clusters = panel.weights[block.cohort], panel.clusters[np.r_[block.cohort, block.peers]]
    means = found.gains @ own / own.sum()
    treated = sums(clusters[: len(own)], own)
    inflation = own_factor(treated[None])[0, clusters[: len(own)]]
    parts = np.hstack(
        [(found.gains - means[:, None]) * own * inflation, -found.errors * found.scored]
    )
    errors = np.linalg.norm(by_cluster(parts, clusters), axis=1) / own.sum()
    errors *= 1 if np.count_nonzero(treated) > 1 else np.nan
    return [
        {
            "cohort": block.base + 1,
            "time": period,
            "estimate": mean,
            "std_error": error,
            "units": len(own),
        }
        for period, mean, error in zip(block.periods, means, errors, strict=True)
    ]
