"""Simulated panels, clusters and skewed controls. Each gives a data frame and a user's spec."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from ivstack.numerics.arrays import Vector

EFFECT = 0.5
Study = tuple[pd.DataFrame, dict[str, Any]]


def instrumented(
    random: Generator,
    z: Vector,
    confounder: Vector,
    columns: dict[str, Any],
    strength: float = 1.0,
    shared: Vector | float = 0.0,
    **spec: Any,
) -> Study:
    """`shared` is error that a cluster's rows have in common."""
    shock, noise = random.normal(size=(2, len(z)))
    d = strength * z + 0.5 * confounder + shock + shared + noise
    frame = pd.DataFrame({"y": EFFECT * d + confounder + shock + shared, "d": d, "z": z} | columns)
    return frame, {"outcome": "y", "treatments": ["d"], "instruments": ["z"]} | spec


def panel(
    random: Generator, units: int = 150, periods: int = 8, bend: float = 0, persistence: float = 1
) -> Study:
    """The controls' slopes within units differ from those between them."""
    unit = np.repeat(np.arange(units), periods)
    a, b = random.normal(size=(2, units))[:, unit]
    x1, x2, v = random.normal(size=(3, len(unit)))
    x1, x2 = x1 + persistence * a, x2 + persistence * b
    g = x1 + x2 - 3 * a + bend * (0.25 * x1 * x2 + np.tanh(2 * x1))
    columns = {"x1": x1, "x2": x2, "unit": unit}
    spec = {"controls": list(columns), "categorical": ["unit"], "cluster": "unit"}
    return instrumented(random, g + v, 2 * g, columns, **spec)


def small_groups(random: Generator, groups: int = 200, size: int = 2) -> Study:
    """Twins, with no cluster."""
    group = np.repeat(np.arange(groups), size)
    a, (x, v) = random.normal(size=groups)[group], random.normal(size=(2, len(group)))
    columns = {"x": x, "group": group}
    return instrumented(
        random, a + v, 2 * a + x, columns, controls=list(columns), categorical=["group"]
    )


def crossed_cells(random: Generator, cells: int = 300, size: int = 4) -> Study:
    """Judges: the instrument is random within cells, and the clusters cut across them."""
    cell = np.repeat(np.arange(cells), size)
    a, (x, v) = random.normal(size=cells)[cell], random.normal(size=(2, len(cell)))
    columns = {"x": x, "cell": cell, "judge": random.integers(100, size=len(cell))}
    spec = {"controls": ["x", "cell"], "categorical": ["cell"], "cluster": "judge"}
    return instrumented(random, 0.6 * a + 0.5 * x**2 + v, a + 0.5 * x**2, columns, **spec)


def shift_share(random: Generator, units: int = 60, years: int = 15) -> Study:
    unit, year = np.divmod(np.arange(units * years), years)
    x = random.normal(size=len(unit))
    z = random.random(units)[unit] * random.normal(size=years)[year]
    g = random.normal(size=units)[unit] + random.normal(size=years)[year] + 4 * (abs(x) > 0.7)
    columns = {"x": x, "unit": unit, "year": year}
    spec = {"controls": list(columns), "categorical": ["unit", "year"], "cluster": "unit"}
    return instrumented(random, z, g, columns, 2.0, **spec)


def trending(random: Generator, units: int = 50, years: int = 20) -> Study:
    """A control that is nearly all trend, beside large effects that span the folds."""
    unit, year = np.divmod(np.arange(units * years), years)
    x, w, v = random.normal(size=(3, len(unit)))
    effects = 30 * (random.normal(size=units)[unit] + random.normal(size=years)[year])
    g = x + np.sin(2 * w) + effects
    columns = {"x": x + 5 * year, "v": w, "unit": unit, "year": year}
    spec = {"controls": ["x", "v"], "fixed_effects": ["unit", "year"], "cluster": "unit"}
    return instrumented(random, 0.5 * g + v, g, columns, **spec)


def skewed(
    random: Generator, rows: int = 1000, shape: Callable[[Vector], Vector] = np.log
) -> Study:
    """Controls like income or a firm's size."""
    x = random.lognormal(0, 1.5, (3, rows))
    g, columns = shape(x).sum(axis=0), {f"x{at}": each for at, each in enumerate(x)}
    return instrumented(random, g + random.normal(size=rows), g, columns, controls=list(columns))


def few_clusters(random: Generator, clusters: int = 12, size: int = 50) -> Study:
    state = np.repeat(np.arange(clusters), size)
    a, b = random.normal(size=(2, clusters))[:, state]
    x, v = random.normal(size=(2, len(state)))
    columns = {"x": x, "state": state}
    return instrumented(random, a + x + v, x, columns, 2.0, b, controls=["x"], cluster="state")


def two_way(random: Generator, firms: int = 30, markets: int = 30, **spec: Any) -> Study:
    firm, market = np.divmod(np.arange(firms * markets), markets)
    a, b = random.normal(size=(2, firms))[:, firm] + random.normal(size=(2, markets))[:, market]
    x, v = random.normal(size=(2, len(firm)))
    columns = {"x": x, "firm": firm, "market": market}
    spec |= {"controls": ["x"], "cluster": ["firm", "market"]}
    return instrumented(random, a + x**2 + v, x**2, columns, 1.0, b, **spec)


def cluster_instruments(
    random: Generator, count: int = 10, strength: float = 0.05, clusters: int = 50
) -> Study:
    """Instruments that vary only between clusters."""
    state = np.repeat(np.arange(clusters), 20)
    instruments = {f"z{at}": random.normal(size=clusters)[state] for at in range(count)}
    x, shared = random.normal(size=len(state)), random.normal(size=clusters)[state]
    columns = {"x": x, "state": state} | instruments
    spec = {"instruments": list(instruments), "controls": ["x"], "cluster": "state"}
    return instrumented(random, sum(instruments.values()), x, columns, strength, shared, **spec)


def judge_dummies(
    random: Generator, judges: int = 50, cases: int = 10, strength: float = 0.3
) -> Study:
    judge = np.repeat(np.arange(judges), cases)
    x, columns = random.normal(size=len(judge)), {"judge": judge}
    spec = {"instruments": ["judge"], "categorical": ["judge"], "controls": ["x"]}
    return instrumented(
        random, random.normal(size=judges)[judge], x, columns | {"x": x}, strength, **spec
    )


def few_treated(random: Generator, treated: int = 6, units: int = 200, size: int = 1) -> Study:
    """A strong instrument that is 1 in few rows, or in few clusters of `size`."""
    state = np.repeat(np.arange(units), size)
    x, shared = random.normal(size=len(state)), random.normal(size=units)[state]
    spec = {"controls": ["x"], "cluster": "state" if size > 1 else None}
    return instrumented(
        random, 1.0 * (state < treated), x, {"x": x, "state": state}, 8, shared, **spec
    )


def regions(random: Generator, towns: int = 80, size: int = 40) -> Study:
    """Subgroups of clusters that shift the instrument. The control `noise` is unrelated to all."""
    town = np.repeat(np.arange(towns), size)
    region, (x, v) = random.integers(2, size=towns)[town], random.normal(size=(2, len(town)))
    columns = {"x": x, "noise": random.normal(size=towns)[town], "region": region, "town": town}
    spec = {"controls": ["x", "noise"], "cluster": "town", "by": "region"}
    return instrumented(random, 2 * region + v, x + 3 * region, columns, **spec)


def uneven(design: Callable[[Generator], Study], random: Generator) -> Study:
    """Unbalanced and weighted: a third of the rows go, more of them early in the file."""
    frame, spec = design(random)
    frame = frame[random.random(len(frame)) < np.linspace(0.4, 0.95, len(frame))]
    return frame.assign(w=random.lognormal(0, 0.5, len(frame))), spec | {"weights": "w"}


_BALANCED: dict[str, Callable[[Generator], Study]] = {
    "panel": panel,
    "small_groups": small_groups,
    "crossed_cells": crossed_cells,
    "shift_share": shift_share,
    "few_clusters": few_clusters,
    "two_way": two_way,
}
STUDIES = {
    **_BALANCED,
    **{f"{name}, uneven": partial(uneven, design) for name, design in _BALANCED.items()},
    "nonlinear_panel": partial(panel, bend=1),
    "persistent_panel": partial(panel, bend=1, persistence=4),
    "trending": trending,
    "50 clusters": partial(few_clusters, clusters=50, size=20),
    "regions": regions,
    "skewed": skewed,
    "skewed_linear": partial(skewed, rows=500, shape=np.positive),
    "two_way, with effects": partial(two_way, fixed_effects=["firm", "market"]),
    **{f"cluster_instruments, {n}": partial(cluster_instruments, count=n) for n in (1, 10, 20)},
    "judge_dummies": judge_dummies,
    "6 of 200 rows": few_treated,
    "6 of 50 clusters": partial(few_treated, units=50, size=10),
}
