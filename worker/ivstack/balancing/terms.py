"""The balancing basis: every linear term, and then products of shapes of the controls."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from ivstack.data.cells import Controls
from ivstack.learners.polynomial.curves import Curve
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import Matrix, Vector

BENDS = 14


class Shape(NamedTuple):
    """A function of one control. A `bend` is a spline with `at` waves, and bend 0 is the control
    itself, straightened. Bends stay level beyond the control's usual values."""

    control: int
    kind: Literal["line", "bend", "hinge", "step", "level"]
    at: float = 0


Product = tuple[Shape, ...]
"""Its shapes are sorted."""


class Shapes:
    """Evaluates shapes and their products, at any values of the controls."""

    def __init__(self, controls: Controls) -> None:
        self.controls, self.curve = controls, cache(self._curve)

    def _curve(self, control: int) -> tuple[Curve, Vector]:
        values = self.controls.values[control]
        values = values[:: max(len(values) // 5000, 1)]
        ends = np.quantile(values, [0.005, 0.995], method="nearest")
        return Curve(self.controls.columns[control], np.clip(values, *ends), BENDS), ends

    def of(self, products: Sequence[Product], values: Matrix) -> Matrix:
        """(products, cells), from (controls, cells)."""

        @cache
        def straight(control: int) -> Vector:
            curve, ends = self.curve(control)
            return curve.straight(np.clip(values[control], *ends))

        bends = cache(lambda control: self.curve(control)[0].bends(straight(control)).copy())

        @cache
        def column(shape: Shape) -> Vector:
            control, kind, at = shape
            if kind == "bend":
                return bends(control)[int(at) - 1] if at else straight(control)
            if kind == "hinge":  # It rises away from the median, which is zero.
                return np.maximum((values[control] - at) * np.copysign(1, at), 0)
            x = values[control]
            return x if kind == "line" else 1.0 * (x > at if kind == "step" else x == at)

        found = np.empty((len(products), values.shape[1]))
        for row, (first, *others) in zip(found, products, strict=True):
            row[:] = column(first)
            for shape in others:
                row *= column(shape)
        return found


class Terms:
    """A constant, the linear terms, and `products`."""

    def __init__(self, shapes: Shapes, products: Sequence[Product]) -> None:
        self._shapes, self.products = shapes, products
        self.linear = Dictionary.of(shapes.controls.columns)
        self.width = self.linear.width + len(products)

    def expand(self, values: Matrix) -> Matrix:
        return np.vstack([self.linear.expand(values), self._shapes.of(self.products, values)])

    def columns(self, values: Matrix) -> Iterator[tuple[Sequence[int], Vector]]:
        yield from self.linear.columns(values)
        step = max(2**23 // values.shape[1], 1)
        for some in (self.products[at : at + step] for at in range(0, len(self.products), step)):
            owners = ([shape.control for shape in product] for product in some)
            yield from zip(owners, self._shapes.of(some, values), strict=True)
