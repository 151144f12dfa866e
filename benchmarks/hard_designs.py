"""Designs in which the learners' errors in the instrument and in the outcome go together, and
linear ones in which whatever a method adds is cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.designs import EFFECT, Study, instrumented
from ivstack.numerics.arrays import Matrix, Vector


def named(x: Matrix) -> dict[str, Vector]:
    return {f"x{at}": column for at, column in enumerate(x.T)}


def _confounded(random: Generator, x: Matrix, g: Vector, luck: float = 1) -> Study:
    z = g + luck * random.normal(size=len(g))
    return instrumented(random, z, g, named(x), controls=list(named(x)))


def two_arms(y: Vector, d: Any, x: Matrix, **spec: Any) -> Study:
    roles = {"model": "ate", "outcome": "y", "treatments": ["d"], "controls": list(named(x))}
    return pd.DataFrame({"y": y, "d": 1 * d} | named(x)), roles | spec


def steps(random: Generator, rows: int = 1000) -> Study:
    a, b, c, d, e, _ = (x := random.normal(size=(rows, 6))).T
    g = 2 * (a > 0.3) * (b > 0) + 1.5 * (c > 1) - 1.5 * (d > 0) * (e < 0.5)
    return _confounded(random, x, g)


def friedman(random: Generator) -> Study:
    a, b, c, d, e, *_ = (x := random.random((1000, 8))).T
    g = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return _confounded(random, x, g / 3)


def spatial(random: Generator) -> Study:
    x, centres = random.random((1500, 2)), random.random((12, 2))
    hills = np.exp(-((x[:, None] - centres) ** 2).sum(2) / 0.02)
    return _confounded(random, x, hills @ random.normal(0, 2, 12))


def wide_product(random: Generator, rows: int = 25_000) -> Study:
    """One product among 50 controls."""
    x = random.normal(size=(rows, 50))
    return _confounded(random, x, x[:, 0] + 0.5 * x[:, 1] * x[:, 2] + (x[:, 4] > 0.5))


def state_year(random: Generator) -> Study:
    state, year = np.divmod(np.arange(1000), 20)

    def walk(step: float) -> Vector:
        return random.normal(0, step, (50, 20)).cumsum(1).ravel()

    x = np.stack([walk(0.25) + random.normal(0, 2, 50)[state] + 0.05 * year for _ in range(4)], 1)
    g = x[:, 0] + np.sin(x[:, 1]) + 0.2 * x[:, 2] ** 2 + random.normal(size=50)[state]
    spec = {"controls": list(named(x)), "cluster": "state", "fixed_effects": ["state", "year"]}
    columns = named(x) | {"state": state, "year": year}
    return instrumented(random, g + walk(0.4), g, columns, 1, walk(0.2), **spec)


def kang_schafer(random: Generator) -> Study:
    """Four normal confounders, of which only tangled transformations are observed."""
    a, b, c, e = u = random.normal(size=(4, 1000))
    d = random.random(1000) < expit(-a + 0.5 * b - 0.25 * c - 0.1 * e)
    x = np.c_[np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + e + 20) ** 2]
    y = 210 + [27.4, 13.7, 13.7, 13.7] @ u + EFFECT * d + random.normal(size=1000)
    return two_arms(y, d, x)


def far_control(random: Generator) -> Study:
    """One cell of a control that is near 10 holds 9999."""
    a, b, error = random.normal(size=(3, 1500))
    d, x = random.random(1500) < expit(0.6 * a), np.c_[10 + a, b]
    x[0, 0] = 9999
    return two_arms(EFFECT * d + a + b + error, d, x)


def dense(random: Generator) -> Study:
    x = random.normal(size=(500, 100))
    return _confounded(random, x, x @ random.normal(0, 0.12, 100))


def small(random: Generator) -> Study:
    x = random.normal(size=(100, 5))
    return _confounded(random, x, 0.6 * x.sum(1), luck=2)


def cluster_controls(random: Generator) -> Study:
    state = np.repeat(np.arange(50), 20)
    x = np.c_[random.normal(size=(50, 6))[state], random.normal(size=1000)]
    g, (v, shared) = 0.5 * x.sum(1), random.normal(size=(2, 50))[:, state]
    z, spec = g + v + random.normal(0, 0.3, 1000), {"controls": list(named(x)), "cluster": "state"}
    return instrumented(random, z, g, named(x) | {"state": state}, 1, 0.5 * shared, **spec)


HARD_STUDIES: dict[str, Callable[[Generator], Study]] = {
    each.__name__: each
    for each in (
        *(steps, friedman, spatial, wide_product, state_year, kang_schafer, far_control),
        *(dense, small, cluster_controls),
    )
}
