"""The chosen terms on the rows of a sample or a subgroup, a block at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ivstack.balancing.terms import Terms
from ivstack.data.cells import Cells
from ivstack.inference.variances.leverage import Hat
from ivstack.learners.points import Points
from ivstack.learners.polynomial.expansion import Expansion
from ivstack.numerics.arrays import Index, Matrix, Vector, renumber, sums, whitener
from ivstack.thresholds import BEYOND_CHANCE

KEPT_VALUES = 2**24
"""Terms are kept in memory up to this many values, and are made anew for each use beyond it."""


class Basis:
    def __init__(
        self,
        terms: Terms,
        conditioner: Matrix,
        cells: Cells,
        weights: Vector,
        fixed_effects: Sequence[Index],
        clusters: Sequence[Index],
        is_flexible: bool,
    ) -> None:
        """`conditioner` makes the linear terms orthonormal, so that a Gram matrix loses none.
        Unless the job `is_flexible`, its learners can have fitted nothing that it lacks."""
        self.is_flexible = is_flexible
        used, cell = renumber(cells.cell)
        self.weights, self.fixed_effects, self.clusters = weights, fixed_effects, clusters
        self.points, self._conditioner = Points(cell, weights, fixed_effects), conditioner
        self._expansion = Expansion(terms, cells.controls.take(used), self.points)
        self.width = len(conditioner) + len(terms.products)

    def _expand(self, points: Index | None = None) -> Iterator[tuple[slice, Matrix]]:
        linear = self._conditioner.shape[1]
        for some, block in self._expansion.blocks(points):
            block[0] *= not self.fixed_effects
            start = linear - len(self._conditioner)
            block[start:linear] = self._conditioner @ block[:linear]
            yield some, block[start:]

    @cached_property
    def _kept(self) -> Matrix | None:
        small = len(self.points.cell) * self.width <= KEPT_VALUES
        return np.hstack([block for _, block in self._expand()]) if small else None

    def blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """Some points, and their terms, (terms, points)."""
        return self._expand() if self._kept is None else iter([(slice(None), self._kept)])

    @cached_property
    def fitting(self) -> "Fitting":
        return Fitting(self, self.weights)

    def at(self, rows: Index) -> Matrix:
        points = self.points.point[rows]
        if self._kept is not None:
            return self._kept.take(points, axis=1)
        return np.hstack([block for _, block in self._expand(points)])


class Fitting:
    """Weighted least squares on a basis and its fixed effects."""

    def __init__(self, basis: Basis, weights: Vector) -> None:
        self.basis, self.weights = basis, weights
        roots, gram = np.sqrt(self._totals(np.ones(len(weights)))), np.zeros((basis.width,) * 2)
        for some, block in basis.blocks():
            block = block * roots[some]
            gram += block @ block.T
        self.root = whitener(gram).T
        """It makes the terms orthonormal."""

    def _totals(self, column: Vector) -> Vector:
        return sums(self.basis.points.point, self.weights * column)

    def left(self, columns: Matrix) -> Matrix:
        """The residuals, times the root of the weights."""
        basis, weights = self.basis, self.weights
        columns = np.array([basis.points.absorb(each) for each in columns])
        columns -= (columns @ weights / weights.sum())[:, None]
        totals, sizes = np.array(list(map(self._totals, columns))), np.sqrt(columns**2 @ weights)
        slopes = sum(totals[:, some] @ block.T for some, block in basis.blocks())
        slopes = slopes @ self.root.T @ self.root
        columns -= np.hstack([slopes @ b for _, b in basis.blocks()]).take(basis.points.point, 1)
        columns *= np.sqrt(weights)
        return columns * (np.linalg.norm(columns, axis=1) > 1e-9 * sizes)[:, None]

    def hat(self, regressors: Matrix) -> Hat:
        """That of the regression with these further residuals as regressors."""
        basis, own = self.basis, whitener(regressors @ regressors.T).T @ regressors

        def root(rows: Index) -> Matrix:
            return np.vstack(
                [self.root @ basis.at(rows) * np.sqrt(self.weights[rows]), own[:, rows]]
            )

        def diagonal() -> Vector:
            each = (self.root @ block for _, block in basis.blocks())
            squares = np.concatenate([np.einsum("ij,ij->j", q, q) for q in each])
            return squares[basis.points.point] * self.weights + np.sum(own**2, axis=0)

        return Hat(root, diagonal, self.weights, basis.fixed_effects, basis.clusters)


def share(left: Vector, fit: Vector) -> float:
    """How much of the stack's `fit` to take out of what the basis has `left`. Where the basis is
    enough, the fit adds only the noise of its folds, so it counts only beyond chance."""
    if not (size := fit @ fit):
        return 0.0
    slope = left @ fit / size
    error = np.linalg.norm((left - slope * fit) * fit) / size
    return float(np.clip(slope - BEYOND_CHANCE * error, 0, 1))
