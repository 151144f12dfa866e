"""How the rows depend on each other, for every standard error, test and confidence set."""

from dataclasses import dataclass

import numpy as np

from ivstack.arrays import Index, Matrix, sums


@dataclass(frozen=True)
class Covariance:
    rows: int
    clusters: Index | None
    absorbed: int
    """The coefficients spent on the controls, counting the intercept."""

    def totals(self, scores: Matrix) -> Matrix:
        """(scores, rows) summed within clusters."""
        clusters = self.clusters
        return scores if clusters is None else np.array([sums(clusters, row) for row in scores])

    def correction(self, slopes: int) -> float:
        """HC1's n/(n-k), or Stata's G/(G-1)·(n-1)/(n-k) for G clusters."""
        free = self.rows - self.absorbed - slopes
        if self.clusters is None:
            return self.rows / free
        count = self.clusters.max() + 1
        return count / (count - 1) * (self.rows - 1) / free
