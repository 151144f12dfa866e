"""Designs with trends, groups, judges, strata, several arms and rare events."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.designs import EFFECT, Study, instrumented
from benchmarks.hard_designs import named, two_arms


def unit_trends(random: Generator) -> Study:
    unit, year = np.divmod(np.arange(600), 12)
    x, luck = random.normal(size=(2, 600))
    trend = random.normal(0, 0.1, 50)[unit] * (year - 5.5)
    columns = {"x": x, "unit": unit, "year": 2001 + year}
    frame, _ = instrumented(random, trend + luck, 3 * trend + x, columns)
    return frame, {"formula": "y ~ x + C(unit):year | unit + year | d ~ z", "cluster": "unit"}


def group_slopes(random: Generator, levels: int = 51, size: int = 200, **spec: str) -> Study:
    group, (x, luck) = np.arange(levels * size) % levels, random.normal(size=(2, levels * size))
    g, roles = random.normal(size=levels)[group] * x, {"controls": ["x", "group"]}
    columns = {"x": x, "group": group}
    return instrumented(random, g + luck, 2 * g, columns, categorical=["group"], **roles, **spec)


def many_instruments(random: Generator, count: int, clusters: int = 0) -> Study:
    """Each is weak, and F is about 4. With clusters, they and the errors are alike within one."""
    cluster = np.arange(4000) % (clusters or 4000)
    z = random.normal(size=(4000, count)) + random.normal(size=(cluster.max() + 1, count))[cluster]
    x, shared = random.normal(size=(4000, 2)), random.normal(0, 0.5, 4000)[cluster]
    columns = named(x) | {f"z{at}": each for at, each in enumerate(z.T)} | {"cluster": cluster}
    strength = 0.045 if clusters else 0.03
    frame, spec = instrumented(random, z.sum(1), x[:, 0] * x[:, 1], columns, strength, shared)
    spec |= {"instruments": [f"z{at}" for at in range(count)], "controls": list(named(x))}
    return frame, spec | {"cluster": "cluster" if clusters else None}


def judges(random: Generator, count: int, rows: int = 4000, **spec: str) -> Study:
    """Ten sit in each court, and the errors are alike within a court's month."""
    judge, (x, size) = random.integers(count, size=rows), random.normal(size=(2, rows))
    month = judge // 10 * 20 + random.integers(20, size=rows)
    columns = {"x": x, "judge": judge, "month": month, "w": np.exp(0.4 * size)}
    g, leniency = np.cos(x) + random.normal(size=2 * count)[month], random.normal(size=count)[judge]
    frame, _ = instrumented(random, leniency, g, columns, (8 * count / rows) ** 0.5)
    return frame, {"formula": "y ~ x | month | d ~ C(judge)"} | spec


def strata(random: Generator, size: int, model: str = "ate") -> Study:
    """Their shares of the treated differ, and so do their effects."""
    stratum, x = np.arange(1200) // size, random.normal(size=(1200, 2))
    level = random.normal(size=1200 // size)
    treated = np.clip(np.round(size * expit(level)), 1, size - 1)
    d = (
        random.permuted(np.tile(np.arange(size), (len(level), 1)), axis=1) < treated[:, None]
    ).ravel()
    y = (EFFECT + 0.5 * (level - level.mean()))[stratum] * d + 2 * level[stratum]
    y += x[:, 0] + np.abs(x[:, 1]) + random.normal(size=1200)
    frame, spec = two_arms(y, d, x, model=model, fixed_effects=["stratum"])
    return frame.assign(stratum=stratum), spec


def three_arms(random: Generator, model: str) -> Study:
    x, luck, error = random.normal(size=(3, 1500))
    arm = np.clip(np.round(2 + 0.7 * x + luck), 1, 3)
    y = EFFECT * (arm == 2) - (arm == 3) + x + error
    return two_arms(y, arm, x[:, None], model=model, categorical=["d"])


def rare_outcome(random: Generator, rate: float = 0.002) -> Study:
    x = random.normal(size=(2500, 2))
    d = random.random(2500) < expit(0.5 * x[:, 0] - 2.2)
    return two_arms(EFFECT / rate * (random.random(2500) < rate * (np.exp(x[:, 0] / 2) + d)), d, x)


def rare_treatment(random: Generator, model: str) -> Study:
    x = random.normal(size=(12_000, 2))
    d = random.random(12_000) < expit(0.8 * x[:, 0] - 5.6)
    return two_arms(EFFECT * d + x @ [1, 0.5] + random.normal(size=12_000), d, x, model=model)


GROUPED_STUDIES: dict[str, Callable[[Generator], Study]] = {
    "unit_trends": unit_trends,
    "group_slopes": group_slopes,
    "group_slopes, small": partial(group_slopes, levels=200, size=10),
    "group_slopes, clustered": partial(group_slopes, size=30, cluster="group"),
    "50 instruments": partial(many_instruments, count=50),
    "50 instruments, clustered": partial(many_instruments, count=50, clusters=800),
    "200 judges": partial(judges, count=200),
    "100 judges, clustered": partial(judges, count=100, cluster="month", weights="w"),
    "1,000 judges": partial(judges, count=1000, rows=20_000),
    "strata of 2": partial(strata, size=2),
    "strata of 20": partial(strata, size=20),
    "three_arms, plr": partial(three_arms, model="plr"),
    "three_arms, ate": partial(three_arms, model="ate"),
    "rare_outcome": rare_outcome,
    "rare_outcome, 2%": partial(rare_outcome, rate=0.02),
    "rare_treatment, ate": partial(rare_treatment, model="ate"),
    "rare_treatment, att": partial(rare_treatment, model="att"),
}
