"""Each row's leverage in a regression on several fixed effects, with no column for a level."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.linalg import inv
from scipy.sparse import csr_array, hstack

from ivstack.numerics.absorption import Absorber
from ivstack.numerics.arrays import Index, Matrix, Vector
from ivstack.numerics.grouping import Grouping, with_constant

MOST_COEFFICIENTS, MOST_PAIRS, DRAWS = 4000, 40_000_000, 100
"""It is exact while all effects but the largest have this many coefficients, and these make this
many pairs with the largest's. Beyond that it is estimated from so many random projections."""


def leverage(effects: Sequence[Grouping], weights: Vector) -> Vector:
    effects = with_constant(effects, len(weights))
    largest, *others = sorted(effects, key=lambda effect: -effect.size)
    count = sum(effect.size for effect in others)
    if count > MOST_COEFFICIENTS or count * largest.size > MOST_PAIRS:
        return _estimated(effects, weights)
    first, rest = _Columns([largest], weights), _Columns(others, weights)
    found = np.sum(np.square(first.values), axis=0)
    if not others:
        return found
    cross = first.matrix().T @ (sparse := rest.matrix())
    # The ridge is for the directions that the effects share, in which no row lies.
    inverse = inv((sparse.T @ sparse - cross.T @ cross).toarray() + 1e-9 * np.eye(count))
    mixed = cross @ inverse
    found += _between(rest, inverse, rest) - 2 * _between(first, mixed, rest)
    for (a, x), (b, y) in product(first.pairs(), repeat=2):
        levels = np.arange(largest.levels)
        own = cross[levels + b.min()].multiply(mixed[levels + a.min()]).sum(axis=1)
        found += x * y * own[largest.level]
    return found


class _Columns:
    """The effects' dummies and slopes, each of norm one: a row's places and values in them."""

    def __init__(self, effects: Sequence[Grouping], weights: Vector) -> None:
        self.places, self.values, self._size = list[Index](), list[Vector](), 0
        for effect in effects:
            for direction in effect.directions(weights):
                self.places.append(self._size + effect.level)
                self.values.append(direction * np.sqrt(weights))
                self._size += effect.levels

    def pairs(self) -> list[tuple[Index, Vector]]:
        return list(zip(self.places, self.values, strict=True))

    def matrix(self) -> csr_array:
        starts = np.arange(len(self.values[0]) + 1)
        return hstack([csr_array((x, at - at.min(), starts)) for at, x in self.pairs()], "csr")


def _between(left: _Columns, matrix: Matrix, right: _Columns) -> Vector:
    """The diagonal of left @ matrix @ right'."""
    each = product(left.pairs(), right.pairs())
    return np.sum([x * matrix[a, b] * y for (a, x), (b, y) in each], axis=0)


def _estimated(effects: Sequence[Grouping], weights: Vector) -> Vector:
    """The share of noise in each row that the effects fit."""
    absorber, random = Absorber(effects, weights), np.random.default_rng(0)
    squares = np.zeros((2, len(weights)))
    for _ in range(DRAWS):
        noise = random.choice([-1, 1], len(weights)) / np.sqrt(weights)
        left = absorber.residuals(noise, 1e-8)
        squares += np.square([noise - left, left])
    return squares[0] / squares.sum(axis=0)
