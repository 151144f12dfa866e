"""Studies with a cutoff or a staggered start, drawn at random. Each gives its true effect."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import ndtr, softmax

Known = tuple[pd.DataFrame, dict[str, Any], float]
CONTROLS = ["a", "b", "c", "e"]


def _curve(random: Generator, x: np.ndarray) -> np.ndarray:
    slope, bend, wave, speed, phase = random.normal(size=5)
    return slope * x + 0.5 * bend * x**2 + 0.5 * wave * np.sin((1.5 + 0.5 * speed) * x + phase)


def _shape(random: Generator, controls: np.ndarray) -> np.ndarray:
    """A square, a product and a step, of controls that are chosen at random."""
    a, b, c, e = random.permutation(controls)
    parts = np.array([a, b**2 - 1, a * c, 2.0 * (e > random.normal(0, 0.4))])
    found = (random.choice([-1, 1], 4) * random.uniform(0.4, 1, 4)) @ parts
    return (found - found.mean()) / found.std()


def cutoff(
    random: Generator,
    rows: int = 0,
    jump: float = 1,
    controls: bool = False,
    clusters: bool = False,
    grid: float = 0,
) -> Known:
    """`jump` is that of the chance of treatment. Clusters come with weights, and half of the time
    their rows share one value of the running variable."""
    rows = rows or int(random.integers(1500, 6000))
    cluster = random.integers(count := rows // 10 if clusters else rows, size=rows)
    x = random.uniform(-1, 1) / 2 + random.normal(size=rows)
    x = x[cluster] if clusters and random.random() < 0.5 else x
    x = np.floor(x / grid) * grid + grid / 2 if grid else x
    z, taste = random.normal(size=(4, rows)) + 0.3 * x, random.normal(size=rows)
    d = (x >= 0) if jump == 1 else ndtr(taste) < (1 - jump) * ndtr(x / 2 - 0.3) + jump * (x >= 0)
    noise = random.standard_t(6, rows) * (0.6 + 0.3 * ndtr(x)) - 0.5 * taste
    y = d * (1 + 0.3 * x) + _curve(random, x) + noise + controls * 1.2 * _shape(random, z)
    y += clusters * 0.6 * random.normal(size=count)[cluster]
    columns = {"y": y, "d": 1 * d, "x": 50 + 10 * x, "g": cluster}
    frame = pd.DataFrame(columns | dict(zip(CONTROLS, z, strict=True)))
    spec = {"model": "rd", "outcome": "y", "treatments": "d", "running": "x", "cutoff": 50}
    spec |= {"controls": CONTROLS * controls} | (
        {"cluster": "g", "weights": "w"} if clusters else {}
    )
    return frame.assign(w=random.lognormal(0, 0.5, rows)), spec, 1.0


def adoption(
    random: Generator,
    units: int = 0,
    periods: int = 0,
    controls: bool = False,
    clusters: bool = False,
    gaps: float = 0,
    growth: float = 1,
) -> Known:
    """With `controls`, both the start and the trend depend on them nonlinearly. Clusters come with
    weights, and start together. `gaps` is the share of missing rows."""
    units = units or int(random.integers(400, 1500))
    periods = periods or int(random.integers(5, 11))
    count = 60 if clusters else units
    cluster = random.integers(count, size=units) if clusters else np.arange(units)
    z, time = random.normal(size=(4, units)), np.arange(periods)
    shape, other = (controls * _shape(random, z) for _ in range(2))
    starts = np.r_[np.sort(random.choice(time[1:], min(4, periods - 2), replace=False)), 10**6]
    pull = np.r_[random.uniform(0.2, 0.7, len(starts) - 1), 0]
    chances = softmax(np.outer(np.clip(shape, -2.5, 2.5), pull) + (pull == 0), axis=1)
    start = starts[(chances.cumsum(axis=1) < random.random(count)[cluster, None]).sum(axis=1)]
    since = np.maximum(time - start[:, None] + 1, 0)
    effect = (since > 0) * (1 + growth * (0.3 * (since - 1) + 0.3 * shape[:, None]))

    def shocks(size: int) -> np.ndarray:
        return lfilter([1], [1, -0.5], random.normal(size=(size, periods)))

    y = (
        effect
        + shocks(units)
        + clusters * 0.5 * shocks(count)[cluster]
        + random.normal(size=periods)
    )
    y += (random.normal(size=units) + (start < periods))[:, None]
    y += 0.3 * np.outer(shape, time) + 0.5 * np.outer(other, np.sin(time))
    weights = random.lognormal(0, 0.5 * clusters, units)
    columns = {"unit": np.arange(units), "g": cluster, "w": weights} | dict(
        zip(CONTROLS, z, strict=True)
    )
    frame = pd.DataFrame({name: np.repeat(x, periods) for name, x in columns.items()}).assign(
        year=2000 + np.tile(time, units),
        y=y.ravel(),
        d=1 * (since > 0).ravel(),
        effect=effect.ravel(),
    )
    frame = frame[random.random(len(frame)) >= gaps]
    spec = {"model": "did", "outcome": "y", "treatments": "d", "unit": "unit", "time": "year"}
    spec |= {"controls": CONTROLS * controls} | (
        {"cluster": "g", "weights": "w"} if clusters else {}
    )
    treated = frame[(frame.d == 1) & (frame.groupby("unit").d.transform("min") == 0)]
    return frame, spec, float(np.average(treated.effect, weights=treated.w))
