"""The chosen terms on the rows of a sample or a subgroup, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivstack.balancing.terms import Terms
from ivstack.data.cells import Cells
from ivstack.inference.variances.leverage import Hat
from ivstack.learners.points import Points
from ivstack.learners.polynomial.expansion import Expansion
from ivstack.numerics.arrays import Index, Matrix, Vector, renumber, sums, whitener
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import BEYOND_CHANCE

KEPT_VALUES = 2**22
"""Terms are kept in memory up to this many values, and are made anew for each use beyond it."""


@dataclass(eq=False)
class Basis:
    terms: Terms
    conditioner: Matrix
    """It makes the linear terms orthonormal, so that a Gram matrix loses none."""
    cells: Cells
    weights: Vector
    fixed_effects: Sequence[Grouping]
    clusters: Sequence[Index] = ()
    is_flexible: bool = False
    """If not, the job's learners can have fitted nothing that it lacks."""
    overfit: float = 0
    """The share of the errors' variance that the search for its terms has hidden."""

    @property
    def width(self) -> int:
        return len(self.conditioner) + len(self.terms.products)

    @cached_property
    def points(self) -> Points:
        return Points(renumber(self.cells.cell)[1], self.weights, self.fixed_effects)

    @cached_property
    def _expansion(self) -> Expansion:
        used = renumber(self.cells.cell)[0]
        return Expansion(self.terms, self.cells.controls.take(used), self.points)

    def _expand(self, points: Index | None = None) -> Iterator[tuple[slice, Matrix]]:
        linear = self.conditioner.shape[1]
        for some, block in self._expansion.blocks(points):
            block[0] *= not self.fixed_effects
            start = linear - len(self.conditioner)
            block[start:linear] = self.conditioner @ block[:linear]
            yield some, block[start:]

    @cached_property
    def _kept(self) -> list[tuple[slice, Matrix]]:
        return list(self._expand()) if len(self.points.cell) * self.width <= KEPT_VALUES else []

    def blocks(self) -> Iterable[tuple[slice, Matrix]]:
        """Some points, and their terms, (terms, points)."""
        return self._kept or self._expand()

    @cached_property
    def fitting(self) -> "Fitting":
        return Fitting(self)

    def at(self, rows: Index) -> Matrix:
        points = self.points.point[rows]
        if len(self._kept) == 1:
            return self._kept[0][1].take(points, axis=1)
        return np.hstack([block for _, block in self._expand(points)])


class Fitting:
    """Weighted least squares on a basis and its fixed effects."""

    def __init__(self, basis: Basis) -> None:
        self.basis, self.weights = basis, basis.weights
        self.root = np.empty((0, 0))
        """It makes the terms orthonormal. The first use finds it, which saves a pass."""

    def _slopes(self, totals: Matrix) -> Matrix:
        roots, width = np.sqrt(self._totals(np.ones(len(self.weights)))), self.basis.width
        gram, cross, uneven = (
            np.zeros((width, width)),
            np.zeros((len(totals), width)),
            np.ptp(roots),
        )
        for some, block in self.basis.blocks():
            cross += totals[:, some] @ block.T
            if not self.root.shape[1]:
                block = block * roots[some] if uneven else block
                gram += block @ block.T
        if not self.root.shape[1]:
            self.root = whitener(gram if uneven else gram * roots[0] ** 2).T
        return cross @ self.root.T @ self.root

    def _totals(self, column: Vector) -> Vector:
        return sums(self.basis.points.point, self.weights * column)

    def left(self, columns: Matrix) -> Matrix:
        """The residuals, times the root of the weights."""
        basis, weights = self.basis, self.weights
        columns = np.array([basis.points.absorb(each) for each in columns])
        columns -= (columns @ weights / weights.sum())[:, None]
        totals, sizes = np.array(list(map(self._totals, columns))), np.sqrt(columns**2 @ weights)
        slopes = self._slopes(totals)
        columns -= np.hstack([slopes @ b for _, b in basis.blocks()]).take(basis.points.point, 1)
        columns *= np.sqrt(weights)
        return columns * (np.linalg.norm(columns, axis=1) > 1e-9 * sizes)[:, None]

    def hat(self, regressors: Matrix) -> Hat:
        """That of the regression with these further residuals as regressors."""
        basis, own = self.basis, whitener(regressors @ regressors.T).T @ regressors

        def root(rows: Index) -> Matrix:
            found = np.empty((len(rows), len(self.root) + len(own)))
            terms = basis.at(rows).T * np.sqrt(self.weights[rows, None])
            np.matmul(terms, self.root.T, out=found[:, len(own) :])
            found[:, : len(own)] = own[:, rows].T
            return found

        def diagonal() -> Vector:
            each = (self.root @ block for _, block in basis.blocks())
            squares = np.concatenate([np.einsum("ij,ij->j", q, q) for q in each])
            return squares[basis.points.point] * self.weights + np.sum(own**2, axis=0)

        return Hat(root, diagonal, self.weights, basis.fixed_effects, basis.clusters, basis.overfit)


def share(left: Vector, fit: Vector) -> float:
    """How much of the stack's `fit` to take out of what the basis has `left`. Where the basis is
    enough, the fit adds only the noise of its folds, so it counts only beyond chance."""
    if not (size := fit @ fit):
        return 0.0
    slope = left @ fit / size
    error = np.linalg.norm((left - slope * fit) * fit) / size
    return float(np.clip(slope - BEYOND_CHANCE * error, 0, 1))
