"""Which columns the others determine, judged by a QR decomposition.

A Gram matrix squares the condition, and would lose the cube of a calendar year beside its square.
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import qr, qr_delete, solve_triangular

from ivstack.numerics.arrays import Matrix, Vector

DOUBLE = 1e-14
"""The relative error of a number that was written with 15 digits."""

SINGLE = 2.0**-22
"""The error of a few operations in single precision, in which Stata stores new variables."""

BLOCK = 2048
"""Rows handled at a time, so that they stay in the cache and memory does not grow with them."""


def rounding(values: Vector) -> tuple[float, float]:
    """The errors that `values` may carry from double precision, and from single if it shows."""
    size = float(np.sqrt(values @ values / len(values)))
    single = (values[:BLOCK] % 1).any() and size < 1e30 and (values.astype("f4") == values).all()
    return DOUBLE * size, SINGLE * size * bool(single)


def triangle(blocks: Iterable[Matrix]) -> Matrix:
    """R of the QR decomposition, square, from blocks of (columns, rows)."""
    factor = None
    for block in blocks:
        above = np.zeros((len(block), len(block))) if factor is None else factor
        stacked = np.hstack([above.T, block]).T
        factor = qr(stacked, overwrite_a=True, mode="raw", check_finite=False)[1]
    return np.asarray(factor)


def triangle_of(columns: Matrix) -> Matrix:
    rows = BLOCK * max(32 // len(columns), 1)
    return triangle(columns[:, at : at + rows] for at in range(0, columns.shape[1], rows))


def independent(
    factor: Matrix, errors: Vector, own_errors: Vector | float = 0
) -> tuple[list[int], Matrix]:
    """The columns that those before them do not determine, and the R of these alone.

    A column is determined when the others leave no more of it than errors explain: the `errors`
    of all the columns involved, and its `own_errors`. Both are norms, as of `factor`'s columns.
    """
    floors, norms = errors + own_errors, np.linalg.norm(factor, axis=0)
    kept = [int(at) for at in np.flatnonzero(norms > floors)]
    factor, at = np.linalg.qr(factor[:, kept], "r"), 0  # type: ignore[assignment]
    while at < len(kept):
        left, floor = abs(factor[at, at]), floors[kept[at]]
        if at and floor < left < 1e-4 * norms[kept[at]]:
            floor += np.abs(solve_triangular(factor[:at, :at], factor[:at, at])) @ errors[kept[:at]]
        if left > floor:
            at += 1
        else:
            del kept[at]
            factor = qr_delete(np.eye(len(factor)), factor, at, which="col")[1][:-1]
    return kept, factor


def orthonormalizer(columns: Matrix, errors: Vector) -> Matrix:
    """B, (columns, rank), with which B'·columns is orthonormal. `columns` is (columns, rows)."""
    kept, factor = independent(triangle_of(columns), errors)
    basis = np.zeros((len(columns), len(kept)))
    basis[kept] = solve_triangular(factor, np.eye(len(kept)))
    return basis
