"""The chosen terms on the rows of a sample or a subgroup, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ivstack.balancing.terms import Terms
from ivstack.data.cells import Cells
from ivstack.inference.variances.leverage import Hat
from ivstack.learners.polynomial.expansion import Expansion
from ivstack.numerics.arrays import Index, Matrix, Vector, renumber, squares, whitener
from ivstack.numerics.grouping import Grouping
from ivstack.numerics.points import Points
from ivstack.numerics.pooled import Pooled, Pools
from ivstack.thresholds import BEYOND_CHANCE

KEPT_VALUES = 2**23
"""Terms are kept in memory up to this many values, and are made anew for each use beyond it."""
SKETCH, SKETCHED_POINTS, LIGHT = 16, 100, 0.02
"""With so many points for each term, leverages are tiny and would take a third of the time. They
then come from this many random projections, but are exact where they seem above `LIGHT`."""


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
    padding: int = 0
    """How many of its terms, the last ones, the data did not ask for."""
    overfit: float = 0
    """The share of the errors' variance that the search for its terms has hidden."""

    @property
    def width(self) -> int:
        return len(self.conditioner) + len(self.terms.products)

    @cached_property
    def points(self) -> Points:
        cell = self.cells.cell if self._has_every_cell else renumber(self.cells.cell)[1]
        return Points(cell, self.weights, self.fixed_effects)

    @cached_property
    def _has_every_cell(self) -> bool:
        return bool(np.bincount(self.cells.cell, minlength=self.cells.controls.size).all())

    def pooled(self, pools: Pools) -> "Basis":
        """The same, with a row for each pool."""
        return replace(
            self,
            cells=Cells(self.cells.controls, self.cells.cell[pools.example]),
            weights=pools.weights,
            fixed_effects=[each.take(pools.example) for each in self.fixed_effects],
            clusters=[each[pools.example] for each in self.clusters],
        )

    @cached_property
    def _expansion(self) -> Expansion:
        controls = self.cells.controls
        if not self._has_every_cell:
            controls = controls.take(renumber(self.cells.cell)[0])
        return Expansion(self.terms, controls, self.points, rough=len(self.terms.products))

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

        self._squares: Vector | None = None
        """Each point's sum of squares of the orthonormal terms."""

    def products(self, totals: list[Vector], with_gram: bool) -> tuple[Matrix, Matrix]:
        """The terms' weighted products with each other, and with columns of these `totals`."""
        weights, width = self.basis.points.weights, self.basis.width
        gram, cross = np.zeros((width, width)), np.zeros((len(totals), width))
        uneven = np.ptp(weights)
        for some, block in self.basis.blocks():
            cross += np.reshape([each[some] for each in totals], (-1, block.shape[1])) @ block.T
            if with_gram:
                block = block * np.sqrt(weights[some]) if uneven else block
                gram += block @ block.T
        return gram if uneven else gram * weights[0], cross

    def _slopes(self, totals: list[Vector]) -> Matrix:
        gram, cross = self.products(totals, with_gram=not self.root.shape[1])
        if not self.root.shape[1]:
            self.root = whitener(gram).T
        return cross @ self.root.T @ self.root

    def left(self, columns: Matrix, overwrite: bool = False) -> Matrix:
        """The residuals, times the root of the weights."""
        points, weights, sizes = self.basis.points, self.weights, []
        columns = columns if overwrite else columns.copy()
        for column in columns:
            column[:] = points.absorb(column)
            column -= column @ weights / weights.sum()
            sizes.append(column**2 @ weights)
        points.subtract(columns, self._fits(self._slopes(list(map(points.totals, columns)))))
        columns *= np.sqrt(weights)
        columns[squares(columns) <= 1e-18 * np.array(sizes)] = 0
        return columns

    def left_of(self, columns: Pooled) -> Pooled:
        """The same for columns that may be pooled."""
        if not (pools := columns.pools):
            return Pooled(self.left(columns.values))
        left = self.basis.pooled(pools).fitting.left(columns.values)
        return Pooled(left / np.sqrt(pools.weights), pools, np.sqrt(self.weights))

    def _fits(self, slopes: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """The first pass also sketches the leverages, if that is worth while."""
        rank, points = len(self.root), self.basis.points
        if self._squares is not None or not 2 * SKETCH < rank < len(points.cell) / SKETCHED_POINTS:
            yield from ((some, slopes @ block) for some, block in self.basis.blocks())
            return
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=(rank, SKETCH)))[0].T
        both = np.vstack([np.sqrt(rank / SKETCH) * axes @ self.root, slopes])
        self._squares = np.empty(len(points.cell))
        for some, block in self.basis.blocks():
            sketch, fits = np.split(both @ block, [SKETCH])
            own = squares(sketch.T)
            heavy = own * points.weights[some] > LIGHT
            own[heavy] = squares((self.root @ block[:, heavy]).T)
            self._squares[some] = own
            yield some, fits

    def leverage(self) -> Vector:
        """Each row's, without that of the fixed effects."""
        if self._squares is None:
            each = (squares((self.root @ block).T) for _, block in self.basis.blocks())
            self._squares = np.concatenate(list(each))
        return self._squares[self.basis.points.point] * self.weights

    def hat(self, regressors: Matrix | None = None) -> Hat:
        """That of the regression, with any further residuals as regressors."""
        if not self.root.shape[1]:
            self._slopes([])
        regressors = np.empty((0, len(self.weights))) if regressors is None else regressors
        basis, own = self.basis, whitener(regressors @ regressors.T).T @ regressors

        def root(rows: Index) -> Matrix:
            found = np.empty((len(rows), len(self.root) + len(own)))
            terms = basis.at(rows).T * np.sqrt(self.weights[rows, None])
            np.matmul(terms, self.root.T, out=found[:, len(own) :])
            found[:, : len(own)] = own[:, rows].T
            return found

        def diagonal() -> Vector:
            return self.leverage() + squares(own.T)

        return Hat(root, diagonal, self.weights, basis.fixed_effects, basis.clusters, basis.overfit)


def share(left: Vector, fit: Vector, spread: Vector | float = 1) -> float:
    """How much of the stack's `fit` to take out of what the basis has `left`. Where the basis is
    enough, the fit adds only the noise of its folds, so it counts only beyond chance.

    For pools of rows, `spread` is the norm of their weights over their sum.
    """
    if not (size := fit @ fit):
        return 0.0
    slope = left @ fit / size
    error = np.linalg.norm((left - slope * fit) * fit * spread) / size
    return float(np.clip(slope - BEYOND_CHANCE * error, 0, 1))
