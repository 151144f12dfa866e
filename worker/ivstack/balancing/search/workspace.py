"""What the steps of the search share: the targets, and the columns of the terms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ivstack.balancing.search.menu import Menu
from ivstack.balancing.search.span import Span, without
from ivstack.balancing.search.whitening import whitening
from ivstack.balancing.terms import Product, Shape, multiplied
from ivstack.numerics.arrays import Matrix, Vector, squares, whitener


class Workspace:
    def __init__(self, menu: Menu, span: Span, targets: Matrix) -> None:
        self.menu, self.span, self.raw = menu, span, standardized(targets)
        self.targets = span.left(self.raw)
        """What the linear terms leave of the sources, and then of the other columns."""
        self._floors = 1e-7 * np.linalg.norm(self.targets, axis=1) + 1e-12 * len(span.roots) ** 0.5
        self._known, self._standard = dict[Product, Vector](), dict[Shape, Vector]()

    def whitened(self) -> "Workspace":
        """The same under generalised least squares."""
        span, errors = self.span, self.white(self.targets)
        if not (span.clusters and len(errors)):
            return self
        transform = whitening(errors, [each.level for each in span.fixed_effects], span.clusters)
        return Workspace(self.menu, replace(span, whitening=transform), self.raw)

    def white(self, left: Matrix) -> Matrix:
        """Residuals of the targets, each given those before it, with a norm of one."""
        basis = left[:0]
        for column, floor in zip(left, self._floors, strict=True):
            rest = without(basis, column[None])
            if (size := np.linalg.norm(rest)) > floor:
                basis = np.vstack([basis, rest / size])
        return basis

    def scaled(self, basis: Matrix) -> Matrix:
        """The targets, recombined so that what `basis` leaves of them is orthonormal."""
        left = without(basis, self.targets)
        return whitener(left @ left.T, 1e7 * self._floors).T @ self.targets

    def fit(self, terms: Sequence[Product]) -> tuple[Matrix, Matrix]:
        """An orthonormal basis of what they add to the linear terms, and each one's part in it."""
        if new := [term for term in terms if term not in self._known]:
            columns = self.menu.columns.of(new)
            left = self.span.left(columns)
            left[np.linalg.norm(left, axis=1) <= 1e-6 * self.span.norms(columns)] = 0
            self._known.update(zip(new, left, strict=True))
        left = np.reshape([self._known[term] for term in terms], (-1, len(self.span.roots)))
        mix = whitener(left @ left.T)
        return mix.T @ left, mix

    def centred(self, products: Sequence[Product], dtype: str = "f8") -> Matrix:
        """Products of standardised shapes, which hold little of the shapes alone."""
        for shape in {shape for product in products for shape in product} - self._standard.keys():
            self._standard[shape] = standardized(self.menu.columns[shape][None])[0]
        out = np.empty((len(products), len(self.span.roots)), dtype)
        return multiplied(products, self._standard.__getitem__, out)


def standardized(columns: Matrix) -> Matrix:
    columns = columns - columns.mean(axis=1, keepdims=True)
    spreads = np.sqrt(squares(columns) / columns.shape[1])
    return columns / np.where(spreads > 0, spreads, np.inf)[:, None]
