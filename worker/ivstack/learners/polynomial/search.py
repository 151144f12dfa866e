"""Choosing a penalty by cross-validation. One Gram matrix per inner fold serves every learner,
target and penalty."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add

import numpy as np

from ivstack.learners.base import Training
from ivstack.learners.polynomial.expansion import Expansion
from ivstack.learners.polynomial.gram import Gram, Standardized
from ivstack.learners.polynomial.terms import Basis
from ivstack.numerics.arrays import Matrix, Vector

RISE = 1e-3
"""The search stops once the error is this share above its least, a tenth of the path later."""

Solver = Callable[[Standardized, int, Vector, Vector | None], Matrix]
"""It takes a problem, a target, falling penalties and a start, and gives (terms, penalties)."""


def ridge(problem: Standardized, target: int, path: Vector, start: Vector | None) -> Matrix:
    return problem.ridge(target, path)


class Search:
    def __init__(
        self,
        training: Training,
        basis: Basis,
        targets: Sequence[Vector],
        folds: int,
        free: int = 0,
        roughness: Vector | None = None,
    ) -> None:
        self._chosen = training.penalties
        expansion = Expansion(basis, training.controls, training.points)
        targets = [training.points.absorb(target) for target in targets]
        parts = Gram.by_fold(expansion, training.inner_folds(folds), targets)
        self.whole = Standardized(reduce(add, parts), free, roughness)
        self._parts, self._free, self._roughness = parts, free, roughness

    @cached_property
    def _inner(self) -> list[tuple[Standardized, Gram]]:
        rests = (reduce(add, (p for p in self._parts if p is not held)) for held in self._parts)
        problems = (Standardized(rest, self._free, self._roughness) for rest in rests)
        return list(zip(problems, self._parts, strict=True))

    def choose(self, solve: Solver, target: int, path: Vector, stride: int) -> tuple[Vector, float]:
        """`path` as far as its best penalty, and the sum of squared errors there."""
        chosen = {} if self._chosen is None else self._chosen
        if target not in chosen:
            errors = self.errors(solve, target, path, stride)
            chosen[target] = path[: errors.argmin() + 1], errors.min()
        return chosen[target]

    def errors(self, solve: Solver, target: int, path: Vector, stride: int) -> Vector:
        """The sum of squared errors down `path`, `stride` penalties at a time, until it has turned.

        The inner folds go down together, since the smallest penalties cost a lasso the most by far.
        """
        errors, patience = np.empty(0), max(len(path) // 10, 3)
        starts: list[Vector | None] = [None] * len(self._inner)
        while len(errors) < len(path):
            stretch = path[len(errors) : len(errors) + max(stride, patience)]
            found = np.zeros(len(stretch))
            for fold, (problem, held) in enumerate(self._inner):
                slopes = solve(problem, target, stretch, starts[fold])
                starts[fold] = slopes[:, -1].copy()
                found += held.error(target, problem.coefficients(target, slopes))
            errors = np.r_[errors, found]
            if errors.argmin() < len(errors) - patience and errors[-1] > errors.min() * (1 + RISE):
                break
        return errors

    def best_ridge(self, target: int, penalties: int) -> tuple[Vector, float]:
        """Its coefficients, and its cross-validated sum of squared errors."""
        path, error = self.choose(ridge, target, np.geomspace(1e4, 1e-8, penalties), penalties)
        return self.whole.coefficients(target, self.whole.ridge(target, path[-1:]))[:, 0], error
