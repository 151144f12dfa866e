"""The rows that the search looks at, and what the linear terms leave of a column in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.balancing.search.whitening import Whitening, less_fit
from ivstack.inference.variances.clustered import by_cluster
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import Index, Matrix, Vector, squares, whitener
from ivstack.numerics.grouping import Grouping

SWEEPS = 2
"""Fixed effects are taken out by this many sweeps. A search can do with a rough projection."""


@dataclass(frozen=True)
class Span:
    """Its columns are free of the fixed effects, and are times the root of the weights."""

    linear: Dictionary
    values: Matrix
    """The controls, (controls, rows)."""
    weights: Vector
    fixed_effects: Sequence[Grouping]
    clusters: Sequence[Index]
    whitening: Whitening = np.asarray
    """It is applied to every column last."""

    @cached_property
    def roots(self) -> Vector:
        return np.sqrt(self.weights / self.weights.mean())

    @cached_property
    def _is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    @cached_property
    def _sweeps(self) -> list[Whitening]:
        once = [less_fit(effect, self.weights) for effect in self.fixed_effects]
        return once * SWEEPS if once[1:] else once

    @cached_property
    def _basis(self) -> Matrix:
        terms = self.linear.expand(self.values)
        left = self.prepared(terms)
        return whitener(left @ left.T, self.norms(terms)).T @ left

    @property
    def room(self) -> int:
        """The degrees of freedom that the linear terms leave."""
        levels = sum(each.size - 1 for each in self.fixed_effects)
        return max(len(self.weights) - len(self._basis) - levels, 1)

    def norms(self, columns: Matrix) -> Vector:
        return np.sqrt(np.einsum("ij,ij,j->i", columns, columns, self.roots**2))

    def prepared(self, columns: Matrix) -> Matrix:
        """Beside residuals, they give the same products as what is `left` of them, for less."""
        for sweep in self._sweeps:
            columns = sweep(columns)
        return self.whitening(columns * self.roots if self._is_weighted else columns)

    def left(self, columns: Matrix) -> Matrix:
        """What the linear terms and the fixed effects leave of them."""
        return without(self._basis, self.prepared(columns))

    def sizes(self, prepared: Matrix, basis: Matrix | None = None) -> Vector:
        """The sums of squares that the linear terms, and any further `basis`, leave of them."""
        fitted = (prepared @ each.T for each in (self._basis, basis) if each is not None)
        return squares(prepared) - sum(map(squares, fitted))

    def beyond(self, basis: Matrix, prepared: Vector) -> Vector:
        """What the linear terms and this `basis` leave of one, with a norm of one."""
        left = without(basis, without(self._basis, prepared[None]))[0]
        return left / np.linalg.norm(left)

    def totals(self, scores: Matrix) -> list[Matrix]:
        """Their sums within the clusters of each way, or else themselves."""
        return [by_cluster(scores, each) for each in self.clusters] or [scores]

    def sandwich(self, scores: Matrix) -> Vector:
        """The robust variance of each row's sum; with two clusters, the larger."""
        return np.max([squares(each) for each in self.totals(scores)], axis=0)

    def taken(self, basis: Matrix) -> float:
        """The share of a shock to a cluster that the linear terms and this basis would fit."""
        return min(self.sandwich(np.vstack([self._basis, basis])).sum() / len(self.roots), 0.9)


def without(basis: Matrix, columns: Matrix) -> Matrix:
    """`basis` is orthonormal."""
    fitted = np.dot(columns @ basis.T, basis)
    return np.subtract(columns, fitted, out=fitted)
