"""How the rows depend on each other, for every standard error, test and confidence set.

The conventions are those of R's fixest, and with no fixed effects those of Stata.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr, stdtrit

from ivstack.arrays import Index, Matrix, Vector, group, renumber, sums


@dataclass(frozen=True)
class Covariance:
    rows: int
    clusters: Sequence[Index]
    """None, one or two."""
    pairs: Index | None
    """With two, each row's pair of clusters."""
    absorbed: int
    """The coefficients spent on the controls and effects, counting the intercept."""
    jackknife: bool = True
    """Whether an estimate's two-way variance allows for each cluster's leverage."""

    @classmethod
    def of(cls, rows: int, clusters: Sequence[Index], absorbed: int) -> "Covariance":
        return cls(rows, clusters, group(clusters, rows) if len(clusters) == 2 else None, absorbed)

    def take(self, rows: Index, absorbed: int) -> "Covariance":
        return self.of(len(rows), [renumber(each[rows])[1] for each in self.clusters], absorbed)

    @property
    def units(self) -> int:
        """The number of clusters, the smaller if there are two; or else of rows."""
        return min((int(each.max()) + 1 for each in self.clusters), default=self.rows)

    @property
    def degrees_of_freedom(self) -> float:
        """Of t: G − 1 with G clusters. Otherwise it is normal."""
        return self.units - 1 if self.clusters else np.inf

    def meat(self, scores: Matrix | csr_array) -> Matrix:
        """The covariance of the sums of `scores`, (scores, rows), with no small-sample factor.

        Two-way, it is V₁ + V₂ − V₁₂ (Cameron, Gelbach and Miller 2011). That can give a
        combination a negative variance, and is then replaced by V₁ + V₂, which is conservative.
        """
        if not self.clusters:
            return _gram(scores)
        total = np.sum([_clustered(scores, each) for each in self.clusters], axis=0)
        if self.pairs is None:
            return total
        exact, scale = total - _clustered(scores, self.pairs), np.sqrt(np.diag(total)) + 1e-300
        return exact if np.linalg.eigvalsh(exact / scale / scale[:, None])[0] > -1e-12 else total

    def of_sums(self, scores: Matrix, slopes: int) -> Matrix:
        """`meat` times HC1's n/(n−K), or G/(G−1)·(n−1)/(n−K) with clusters."""
        return self._factor(slopes) * self.meat(scores)

    def of_estimates(self, influence: Matrix, errors: Vector, slopes: int) -> Vector:
        """The variance of each row of `influence` times the outcome.

        Two-way, V₁ + V₂ − V₁₂ covers under 92% with 30 clusters each way. The jackknife divides
        each cluster's sum by one less its leverage, and is never under a one-way variance
        (MacKinnon, Nielsen and Webb 2024).
        """
        scores = influence * errors
        crossed = self.pairs is not None and self.pairs.max() > max(map(np.max, self.clusters))
        if not (crossed and self.jackknife):
            return np.diag(self.of_sums(scores, slopes))

        def one_way(clusters: Index) -> Vector:
            totals = np.array([sums(clusters, row) for row in scores])
            squares = np.array([sums(clusters, row**2) for row in influence])
            leverage = np.minimum(squares / squares.sum(axis=1, keepdims=True), 0.9)
            return np.sum((totals / (1 - leverage)) ** 2, axis=1)

        first, second, both = map(one_way, [*self.clusters, np.asarray(self.pairs)])
        return self._factor(slopes) * np.max([first + second - both, first, second], axis=0)

    def _factor(self, slopes: int) -> float:
        free = max(self.rows - self.absorbed - slopes, 1)
        return self.units / (self.units - 1) * (self.rows - 1) / free

    def support(self, influence: Vector) -> float:
        """The number of equal rows or clusters that an estimate's `influence` is worth
        (Carter, Schnepel and Steigerwald 2017, with independent errors)."""
        shares = (influence / np.abs(influence).max()) ** 2
        totals = [sums(each, shares) for each in self.clusters] or [shares]
        return min(each.sum() ** 2 / (each @ each) for each in totals)

    def coverage(self, support: float) -> float:
        """Of a 95% interval, were its variance estimated from `support` equal units alone."""
        shrinkage = (1 - 1 / support) / (1 - 1 / self.units)
        margin = stdtrit(self.degrees_of_freedom, 0.975) * np.sqrt(max(shrinkage, 0))
        return 2 * stdtr(max(support - 1, 1e-9), margin) - 1


def _clustered(scores: Matrix | csr_array, clusters: Index) -> Matrix:
    if isinstance(scores, csr_array):
        rows = np.arange(len(clusters))
        return _gram(scores @ csr_array((np.ones(len(rows)), (rows, clusters))))
    return _gram(np.array([sums(clusters, row) for row in scores]))


def _gram(scores: Matrix | csr_array) -> Matrix:
    product = scores @ scores.T
    return product if isinstance(product, np.ndarray) else product.toarray()
