"""Random functions of the covariates."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from ivstack.numerics.arrays import Matrix, Vector


def standard(values: Vector) -> Vector:
    return (values - values.mean()) / (values.std() or 1)


def _shape(random: Generator, column: pd.Series) -> Vector:
    if column.dtype.kind != "f":
        codes = pd.factorize(column, sort=True)[0]
        return standard(random.normal(size=codes.max() + 1)[codes])
    raw = column.to_numpy()
    x, cut = standard(raw), np.quantile(standard(raw), random.uniform(0.15, 0.85))
    shapes = [
        x,
        x,
        x > cut,
        x > cut,
        np.log1p(raw - raw.min()),
        np.log1p(abs(x)),
        np.maximum(x - cut, 0),
        np.clip(x, -4, 4) ** 2,
        np.sin(random.uniform(1, 3) * x + random.uniform(0, 6)),
        np.tanh(2 * (x - cut)),
        np.exp(-2 * (x - cut) ** 2),
    ]
    return standard(1.0 * shapes[random.integers(len(shapes))])


def terms(random: Generator, frame: pd.DataFrame, count: int) -> Matrix:
    """Each is a shape of one column, a product of two or three shapes, or a bend in their sum."""
    found = []
    for order in random.choice([1, 2, 3], count, p=[0.5, 0.4, 0.1]):
        parts = [_shape(random, frame[name]) for name in random.permutation(list(frame))[:order]]
        if order > 1 and random.random() < 0.2:
            found.append(np.tanh(sum(parts)))
        else:
            found.append(np.prod([part + random.integers(2) for part in parts], axis=0))
    return np.array([standard(term) for term in found])


def confounding(random: Generator, frame: pd.DataFrame, count: int) -> Matrix:
    """Several functions that share their terms, each with a spread of one."""
    numbers = [standard(frame[name].to_numpy()) for name in frame.select_dtypes(float)]
    bent = terms(random, frame, random.integers(1, 9)) * (random.random() > 0.1)
    parts = np.vstack([bent, *(0.3 * each for each in numbers)])
    shared = random.normal(size=len(parts))
    own = random.choice([0, 0.5, 1]) * random.normal(size=(count, len(parts)))
    return np.array([standard(each) for each in (shared + own) @ parts])
