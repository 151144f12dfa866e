"""Taking out fixed effects: the weighted projection M, by the `within` solver."""

import os
from collections.abc import Sequence
from functools import cache, reduce
from operator import add
from threading import Lock

import numpy as np
import within

from ivstack.numerics.arrays import Index, Matrix, Vector, renumber

PRECISE = 1e-12
ERROR = 1e-10
"""What a `PRECISE` solution may leave of a column that the levels determine, over its spread."""

_STARTING = Lock()


class Absorber:
    def __init__(self, effects: Sequence[Index], weights: Vector) -> None:
        """Each fixed effect holds a level for each row."""
        with _STARTING:
            _start_one_thread()
        self._levels = [renumber(levels)[1] for levels in effects]
        self._starts = np.cumsum([0, *(levels.max() + 1 for levels in self._levels)])
        self._solver = within.Solver(np.array(self._levels, np.uint32).T, weights)

    @property
    def size(self) -> int:
        """The number of levels of all effects."""
        return int(self._starts[-1])

    def residuals(self, values: Vector, tolerance: float = PRECISE) -> Vector:
        return self._solve(values, tolerance).demeaned

    def each(self, columns: Matrix) -> Matrix:
        return np.array([self.residuals(column) for column in columns])

    def coefficients(self, values: Vector) -> tuple[Vector, Vector]:
        """The coefficient of each level, and the residuals."""
        solution = self._solve(values, PRECISE)
        return solution.x, solution.demeaned

    def fitted(self, coefficients: Matrix, rows: Index) -> Matrix:
        """(levels, columns) to (rows, columns)."""
        starts = zip(self._starts, self._levels, strict=False)
        return reduce(add, (coefficients.take(at + levels[rows], 0) for at, levels in starts))

    def _solve(self, values: Vector, tolerance: float) -> within.SolveResult:
        solution = self._solver.solve(values, within.LsmrOptions(tolerance, maxiter=10_000))
        if not solution.converged:
            raise ArithmeticError("the fixed effects are too thinly connected to be absorbed")
        return solution


@cache
def _start_one_thread() -> None:
    """Only one thread gives the same digits every time. The solver reads this variable on first
    use, and other libraries must not see it."""
    ours = "RAYON_NUM_THREADS" not in os.environ
    os.environ.setdefault("RAYON_NUM_THREADS", "1")
    within.solve_batch(np.zeros((2, 1), np.uint32), np.eye(2, order="F"))
    if ours:
        del os.environ["RAYON_NUM_THREADS"]
