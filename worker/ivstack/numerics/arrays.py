"""Array types, and the few operations that several modules share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
Rows = Index | slice

REDUNDANT = 1e-11
"""The share of a column's variance that a Gram matrix can still tell from none."""


def group(columns: Iterable[NDArray[Any]], rows: int) -> Index:
    """Number the distinct rows of `columns` from 0.

    Repeated rows are numbered in sorted order, in which XGBoost fits them a fifth faster.
    """
    key, size = np.zeros(rows, np.intp), 1
    for column in columns:
        if len(pd.unique(column[:1000])) == 1000 and np.diff(np.sort(column)).all():
            return np.arange(rows)  # As below, without the cost of numbering them.
        codes, values = pd.factorize(column, sort=True)
        if size * len(values) >= 2**62:  # Renumber before the mixed-radix key overflows.
            key, seen = pd.factorize(key, sort=True)
            size = len(seen)
        if len(values) == rows:
            return np.arange(rows)
        key, size = key * len(values) + codes, size * len(values)
    return pd.factorize(key, sort=True)[0]


def renumber(codes: Index) -> tuple[Index, Index]:
    """The codes that occur, in order, and each row's position among them."""
    used = np.bincount(codes) > 0
    return np.flatnonzero(used), (np.cumsum(used) - 1)[codes]


def examples(codes: Index) -> Index:
    """For each code, a row that has it."""
    rows = np.zeros(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def is_each_row(codes: Index) -> bool:
    """Whether the codes are the rows' own positions."""
    return codes[-1] == len(codes) - 1 and bool((codes[1:] > codes[:-1]).all())


def is_nested(inner: Index, outer: Index) -> bool:
    """Whether the rows that share a code of `inner` all share one of `outer`."""
    return bool((outer[examples(inner)][inner] == outer).all())


def sums(index: Index, values: Vector, size: int = 0) -> Vector:
    """The sum of `values` at each index."""
    return np.bincount(index, values, size).astype(float, copy=False)


def means_by(level: Index, values: Vector, weights: Vector) -> Vector:
    """For each row, the weighted mean of `values` in its level."""
    return (sums(level, weights * values) / sums(level, weights))[level]


def mean_and_spread(values: Vector, weights: Vector) -> tuple[float, float]:
    """The weighted mean and standard deviation."""
    total = weights.sum()
    mean = weights @ values / total
    return float(mean), float(np.sqrt(weights @ (values - mean) ** 2 / total))


def whitener(gram: Matrix, norms: Vector | None = None) -> Matrix:
    """W with W'·gram·W = I, of shape (columns, rank); W·W' is a generalised inverse.

    Rank is judged with each column divided by its entry of `norms` (default: its own norm), so
    units do not matter.
    """
    if norms is None:
        norms = np.sqrt(np.maximum(np.diag(gram), 0))
    norms = np.where(norms > 0, norms, np.inf)
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    keep = values > REDUNDANT
    return vectors[:, keep] / np.sqrt(values[keep]) / norms[:, None]


def squares(rows: Matrix) -> Vector:
    """Each row's sum of squares."""
    return np.einsum("ij,ij->i", rows, rows)
