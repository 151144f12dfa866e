"""The jumps of the outcome and of the treatment at the cutoff, as moments.

Each jump is a weighted sum of the rows, so the effect is an IV estimate with those weights as its
instrument. Taking out the estimated bias only changes the weights.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ivstack.inference.moments import Moments, Part
from ivstack.inference.variances.leverage import Hat, adjust
from ivstack.models.rd.bandwidths import Widths, choose
from ivstack.models.rd.sides import CHUNK, Local, Side
from ivstack.numerics.arrays import Index, Matrix, Vector, renumber, squares, whitener

Covariates = Callable[[Index], Matrix]
"""Their values in some rows, (covariates, rows)."""


@dataclass(frozen=True)
class Jumps:
    sides: Sequence[Side]
    targets: Matrix
    """The outcome and the treatment, in the rows that the sides count from."""
    is_sharp: bool

    @cached_property
    def own(self) -> list[Matrix]:
        """Each side's targets."""
        return [self.targets.take(side.rows, 1) for side in self.sides]

    @cached_property
    def _noises(self) -> list[Matrix | None]:
        """Neighbours would cancel what a cluster's rows share, so clusters use residuals."""
        each = zip(self.sides, self.own, strict=True)
        return [None if side.clusters else side.noise(y[: self._noisy]) for side, y in each]

    @property
    def _noisy(self) -> int:
        """The number of targets that have noise."""
        return 1 if self.is_sharp else 2

    def take(self, rows: Index) -> "Jumps":
        position = np.full(self.targets.shape[1], -1)
        position[rows] = np.arange(len(rows))
        return Jumps(
            [side.take(position) for side in self.sides], self.targets[:, rows], self.is_sharp
        )

    def best_widths(self) -> Widths:
        return choose(self.sides, [y[: self._noisy] for y in self.own], self._noises)

    def rows(self, width: float) -> Index:
        return np.concatenate([side.rows[: side.count(width)] for side in self.sides])

    def _projection(self, covariates: Covariates, width: float) -> Matrix:
        """Each row's weight in the covariates' slopes, which are the same on both sides."""
        left, gram, sizes = [], np.zeros(1), np.zeros(1)
        for side in self.sides:
            fit = Local(side, 1, width)
            own = fit.residuals(values := covariates(side.rows[: fit.size]))
            left.append(own * fit.kernel)
            gram, sizes = gram + left[-1] @ own.T, sizes + values**2 @ fit.kernel
        root = whitener(gram, np.sqrt(sizes))
        return root @ (root.T @ np.hstack(left))

    def less(self, covariates: Covariates, width: float) -> "Jumps":
        """With the covariates' part, as it is within this width, taken out of all rows."""
        slopes = self.targets[:, self.rows(width)] @ self._projection(covariates, width).T
        slopes[1] *= not self.is_sharp
        chunks = np.split(every := np.arange(self.targets.shape[1]), every[CHUNK::CHUNK])
        return replace(
            self, targets=self.targets - np.hstack([slopes @ covariates(c) for c in chunks])
        )

    def moments(self, widths: Widths, covariates: Covariates | None) -> Part:
        """The rows within either width, and their moments, once any `covariates` are out."""
        rows, sizes = self.rows(widest := max(widths)), [s.count(widest) for s in self.sides]
        fits = [Local(side, 2, widest) for side in self.sides if side.clusters]

        def near(each: Iterable[Any]) -> Any:
            return np.hstack([own[..., :size] for own, size in zip(each, sizes, strict=True)])

        sums, targets = near(_weights(side, widths) for side in self.sides), near(self.own)
        errors = near(map(Local.residuals, fits, self.own) if fits else self._noises)
        if covariates:  # The weights are made to balance them, which puts their slopes' errors in.
            inner = np.isin(rows, self.rows(widths.main), kind="table")
            projection, values = self._projection(covariates, widths.main), covariates(rows)
            sums[:, inner] -= sums @ values.T @ projection
            spent = np.sum(projection * values[:, inner])
            errors /= np.sqrt(max(1 - spent / inner.sum(), 1e-9))
        weights, found = near(side.weights for side in self.sides), []
        scored, freedom = _for_clusters(fits, sums) if fits else (sums, [np.inf] * 2)
        for own, adjusted, degrees in zip(sums, scored, freedom, strict=True):
            z = own / weights
            z /= (size := own @ z + 1e-300)  # The slope on it is then a jump.
            fitted = np.outer(targets @ own, z)
            fitted[: len(errors)] += errors
            plain = Moments(targets[0], targets[1:], z[None], intercept=False)
            z = adjusted / weights / size if fits else z
            scores = Moments(fitted[0], fitted[1:], z[None], intercept=False)
            found.append(replace(plain, adjusted=scores, freedom=np.array([degrees])))
        return Part(rows, replace(found[0], corrected=Part(rows, found[1])))

    def pooled(self, most: int) -> "Jumps":
        """With runs of neighbouring rows averaged, so that a side has at most so many."""
        sides, targets, done = [], [], 0
        for side, own in zip(self.sides, self.own, strict=True):
            starts = np.arange(0, len(side.rows), len(side.rows) // most + 1)
            totals = np.add.reduceat(side.weights, starts)
            distances, *means = (
                np.add.reduceat(x * side.weights, starts) / totals for x in (side.distances, *own)
            )
            rows = np.arange(done, done := done + len(starts))
            sides.append(Side(side.sign, rows, np.maximum.accumulate(distances), totals, []))
            targets.append(means)
        return Jumps(sides, np.hstack(targets), self.is_sharp)

    def window(self, widths: Widths) -> dict[str, Any]:
        below, above = (side.count(widths.main) for side in self.sides)
        values, bias_values = (min(side.distinct(w) for side in self.sides) for w in widths)
        return {
            "bandwidth": widths.main,
            "bias_bandwidth": widths.bias,
            "rows_below": below,
            "rows_above": above,
            "values": values,
            "bias_values": bias_values,
        }


def _weights(side: Side, widths: Widths) -> Matrix:
    """Each row's weight in the jump: as it is, and with the bias taken out."""
    line, curve = Local(side, 1, widths.main), Local(side, 2, widths.bias)
    found = np.zeros((2, max(line.size, curve.size)))
    found[:, : line.size] = line.weights(0)
    found[1, : curve.size] -= line.leak(0) * curve.weights(2)
    return side.sign * found


def _for_clusters(fits: Sequence[Local], sums: Matrix) -> tuple[Matrix, Vector]:
    """The weights with CR2's allowance for the `fits`, and their degrees of freedom."""
    kernel = np.concatenate([fit.kernel for fit in fits])
    terms = block_diag(*(fit.powers for fit in fits)) * (roots := np.sqrt(kernel))
    root = terms.T @ whitener(terms @ terms.T)
    ways = zip(*([each[: fit.size] for each in fit.side.clusters] for fit in fits), strict=True)
    clusters = [renumber(np.concatenate(each))[1] for each in ways]
    hat = Hat(root.__getitem__, lambda: squares(root), kernel, [], clusters)
    adjusted, freedom = adjust(hat, sums / roots, len(sums))
    return adjusted * roots, freedom
