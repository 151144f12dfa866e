"""The rows that the search looks at, and what the linear terms leave of a column in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ivstack.inference.variances.clustered import by_cluster
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import Index, Matrix, Vector, sums, whitener

SWEEPS = 3
"""Fixed effects are taken out by this many sweeps. A search can do with a rough projection."""


@dataclass(frozen=True)
class Span:
    """Its columns are free of the fixed effects, and are times the root of the weights."""

    linear: Dictionary
    values: Matrix
    """The controls, (controls, rows)."""
    weights: Vector
    fixed_effects: Sequence[Index]
    clusters: Sequence[Index]
    correlations: Sequence[float] = ()
    """Of two rows in a cluster. If given, part of each cluster's mean is taken out too, as in a
    model of random effects, so that a cluster's shock does not pass for a term."""

    @cached_property
    def roots(self) -> Vector:
        return np.sqrt(self.weights / self.weights.mean())

    @cached_property
    def _means(self) -> list[tuple[Index, csr_array]]:
        """For each sweep, the rows' groups, and the matrix that gives the means to take out."""

        def sweep(level: Index, share: Vector | float) -> tuple[Index, csr_array]:
            shares = share * self.weights / sums(level, self.weights)[level]
            return level, csr_array((shares, level, np.arange(len(level) + 1)))

        found = [sweep(level, 1) for level in self.fixed_effects]
        found *= SWEEPS if found[1:] else 1
        for level, rho in zip(self.clusters, self.correlations, strict=False):
            found.append(
                sweep(level, 1 - (1 + np.bincount(level) * rho / (1 - rho))[level] ** -0.5)
            )
        return found

    def whitened(self, targets: Matrix) -> "Span":
        """With the correlations that these columns have. They are orthonormal."""
        rows, found = len(self.weights), []
        for level in self.clusters:
            pairs, squares = np.sum(np.bincount(level) ** 2) - rows, by_cluster(targets, level) ** 2
            found.append(
                np.clip((squares.sum() / max(len(targets), 1) - 1) * rows / max(pairs, 1), 0, 0.8)
            )
        return replace(self, correlations=found) if any(found) else self

    @cached_property
    def _basis(self) -> Matrix:
        terms = self.linear.expand(self.values)
        left = self._prepared(terms)
        return whitener(left @ left.T, self.norms(terms)).T @ left

    @property
    def room(self) -> int:
        """The degrees of freedom that the linear terms leave."""
        levels = sum(int(each.max()) for each in self.fixed_effects)
        return max(len(self.weights) - len(self._basis) - levels, 1)

    def norms(self, columns: Matrix) -> Vector:
        return np.sqrt(columns**2 @ self.roots**2)

    def _prepared(self, columns: Matrix) -> Matrix:
        for level, means in self._means:
            columns = columns - (columns @ means).take(level, axis=1)
        return columns * self.roots

    def left(self, columns: Matrix) -> Matrix:
        """What the linear terms and the fixed effects leave of them."""
        return without(self._basis, self._prepared(columns))

    def totals(self, scores: Matrix) -> list[Matrix]:
        """Their sums within the clusters of each way, or else themselves."""
        return [by_cluster(scores, each) for each in self.clusters] or [scores]

    def sandwich(self, scores: Matrix) -> Vector:
        """The robust variance of each row's sum; with two clusters, the larger."""
        return np.max([np.einsum("ij,ij->i", each, each) for each in self.totals(scores)], axis=0)

    def taken(self, basis: Matrix) -> float:
        """The share of a shock to a cluster that the linear terms and this basis would fit."""
        return min(self.sandwich(np.vstack([self._basis, basis])).sum() / len(self.roots), 0.9)


def without(basis: Matrix, columns: Matrix) -> Matrix:
    """`basis` is orthonormal."""
    return columns - np.dot(columns @ basis.T, basis)
