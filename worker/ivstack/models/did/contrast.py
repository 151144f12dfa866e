"""One cohort's change since its base period, less the change that its peers predict for it.

The peers are weighted by their odds of being in the cohort, and their changes are regressed on the
basis. That moves the weights by the least amount that gives them the cohort's mean of every term.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ivstack.balancing.basis import share
from ivstack.inference.variances.leverage import Hat, row_factor, within_clusters
from ivstack.models.arms.balancing import pulled
from ivstack.models.arms.contrast import clipped, lacks_overlap
from ivstack.models.did.panel import Block, Panel
from ivstack.numerics.arrays import Mask, Matrix, Vector, renumber, squares
from ivstack.numerics.rank import independent
from ivstack.thresholds import MOST_PEER_LEVERAGE, PADDING, ROWS_PER_TERM


@dataclass(frozen=True)
class Adjustment:
    """What the controls add, by unit. With no controls it is empty."""

    fits: Matrix | None = None
    """The untreated outcome, less any constant of the unit or the period, (periods, units)."""
    hazards: Matrix | None = None
    """The chance of starting after each period, if untreated until then, (periods, units)."""
    terms: Matrix | None = None
    """The basis, (terms, units). Its first `needed` terms are the `linear` and the found ones."""
    needed: int = 0
    linear: int = 0
    trim: float = 0


class Contrast(NamedTuple):
    gains: Matrix
    """The cohort's effects, with their noise, (periods, cohort)."""
    errors: Matrix
    """What the regression leaves of the peers' changes, (periods, peers)."""
    weights: Vector
    """Those of the peers. They sum to those of the cohort."""
    scored: Vector
    """The same, allowing for leverage."""
    poor: Mask
    """The units of the cohort that have next to no peers like them."""
    clipped: Mask


def contrast(panel: Panel, block: Block, outcome: Matrix, by: Adjustment) -> Contrast:
    units, count = np.r_[block.cohort, block.peers], len(block.cohort)
    own, weights = np.split(panel.weights[units], [count])
    odds, poor, extreme = _odds(panel, block, by)
    roots = np.sqrt(weights * odds)
    terms, lacking = np.ones((1, len(units))) / np.linalg.norm(roots), False
    if by.terms is not None:
        terms, lacking = _orthonormal(by.terms[:, units], own, roots, by)
    basis = terms[:, count:] * roots

    def left(wide: Matrix) -> Matrix:
        changes = wide[block.periods].take(units, 1) - wide[block.base, units]
        return changes - changes[:, count:] * roots @ basis.T @ terms

    found = left(outcome)
    if by.fits is not None:
        for changes, fit in zip(found, left(by.fits), strict=True):
            part = 1 if by.terms is None else share(changes[count:] * roots, fit[count:] * roots)
            changes -= part * fit
    influence = terms[:, :count] @ own @ basis
    clusters = renumber(panel.clusters[block.peers])[1]
    ways = [clusters] if clusters.max() + 1 < len(clusters) else []
    hat = Hat(basis.T.__getitem__, lambda: squares(basis.T), roots**2, [], ways)
    scored = within_clusters(hat, influence[None], 1)[0][0] * row_factor(hat) * roots
    return Contrast(
        found[:, :count], found[:, count:], influence * roots, scored, poor | lacking, extreme
    )


def _odds(panel: Panel, block: Block, by: Adjustment) -> tuple[Vector, Mask, Mask]:
    """The peers' odds of starting with the cohort, against that of staying untreated so long. Then
    the units of the cohort that lack overlap, and those whose propensity is clipped."""
    count, units = len(block.cohort), np.r_[block.cohort, block.peers]
    if by.hazards is None:
        return np.ones(len(block.peers)), np.zeros(count, bool), np.zeros(count, bool)
    hazards = by.hazards[block.base : max(block.periods[-1], block.base + 1), units]
    starting, staying = hazards[0], np.prod(1 - hazards, axis=0) + 1e-12
    m = np.array([staying, starting]) / (staying + starting)
    shares = np.array([[len(block.peers)], [count]]) / len(units)
    poor, extreme = lacks_overlap(m[:1, :count], shares[:1, 0], by.trim), m[0, :count] < by.trim
    m = clipped(m[:, count:], by.trim, treated_only=True)
    if by.terms is not None:
        m = pulled(m, shares, len(by.terms), min(count, len(block.peers)))
    return m[1] / m[0], poor, extreme


def _orthonormal(terms: Matrix, own: Vector, roots: Vector, by: Adjustment) -> tuple[Matrix, bool]:
    """The terms that the peers can carry, made orthonormal among them in turn, and whether any of
    the needed ones is missing for want of peers."""
    peers = terms[:, len(own) :] * roots
    sizes, axes = np.linalg.eigh(peers @ peers.T)
    whole = (axes * np.sqrt(np.maximum(sizes, 0))).T
    floors = np.full(len(terms), 1e-6 * np.linalg.norm(roots))
    outlying = None
    while True:
        kept, factor = independent(whole, floors)
        inverse = solve_triangular(factor, np.eye(len(kept)), trans="T")
        # Each further term adds its imbalance, squared, to the variance.
        costs = np.cumsum((inverse @ (terms[:, : len(own)] @ own)[kept]) ** 2)
        least, most = int(np.searchsorted(kept, by.needed)), max(len(roots) // ROWS_PER_TERM, 1)
        budget = costs[least - 1] + PADDING[0][2] * (costs[least - 1] + own @ own)
        count = min(int(np.searchsorted(costs, budget)), most)
        if outlying is None:  # Leaving terms out can only lower a leverage.
            outlying = peers[:, np.sum((inverse @ peers[kept]) ** 2, axis=0) > MOST_PEER_LEVERAGE]
        # A term that one peer carries would pass that peer's own noise on to the whole cohort.
        leverage = np.cumsum((inverse[:count] @ outlying[kept]) ** 2, axis=0)
        crossing = np.diff(leverage > MOST_PEER_LEVERAGE, axis=0, prepend=False).any(axis=1)
        if not (heavy := [at for at in np.compress(crossing, kept[:count]) if at >= by.linear]):
            return inverse[:count, :count] @ terms[kept[:count]], count < least
        floors[heavy] = np.inf
