"""The referee's checks, by simulation: `python -m benchmarks.referee [DRAWS] [NAME...]`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

import ivstack
from benchmarks.coverage import covers, every_core
from benchmarks.designs import EFFECT, Study

Noise = Callable[[], np.ndarray]
ROLES = {"outcome": "y", "treatments": "d", "instruments": "z", "controls": ["a", "b", "c"]}


def built(noise: Noise, bend: float = 1) -> pd.DataFrame:
    """The controls, the instrument and the errors depend on their neighbours as `noise` does."""
    a, b, c, luck, shock, error, *more = (noise() for _ in range(11))
    confounder = 0.5 * a + bend * (a * b + np.sin(c))
    z = 0.5 * confounder + luck
    d = z + confounder + shock
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "z": z, "d": d})
    others = {f"w{at}": confounder + shock + each for at, each in enumerate(more)}
    return frame.assign(y=EFFECT * d + confounder + 0.6 * shock + 0.8 * error, **others)


def spatial(random: Generator, rows: int = 1500) -> Study:
    """Towns of unequal size on a map of 1,000 km. Shocks fade out over about 100 km."""
    towns = random.uniform(0, 9, (150, 2))
    place = towns[random.choice(150, rows, p=random.dirichlet(np.full(150, 3)))]
    place = place + 0.1 * random.normal(size=(rows, 2))

    def noise() -> np.ndarray:
        waves = place @ random.normal(size=(2, 200)) / 0.4 + random.uniform(0, 2 * np.pi, 200)
        return 0.7 * np.cos(waves).sum(axis=1) / 10 + 0.7 * random.normal(size=rows)

    variance = {"kind": "spatial", "latitude": "north", "longitude": "east", "km": 100}
    return built(noise).assign(north=place[:, 0], east=place[:, 1]), ROLES | {"variance": variance}


def _series(random: Generator, *shape: int, memory: float = 0.7) -> np.ndarray:
    burnt = random.normal(size=(*shape[:-1], shape[-1] + 30))
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], burnt)[..., 30:]


def serial(random: Generator, rows: int = 400) -> Study:
    frame = built(partial(_series, random, rows)).assign(t=np.arange(rows))
    return frame, ROLES | {"variance": {"kind": "serial", "time": "t", "lags": 6}}


def panel(random: Generator, units: int = 30, years: int = 50) -> Study:
    """All units feel the same lasting shocks, each to its own degree."""

    def noise() -> np.ndarray:
        common = np.outer(exposure, _series(random, years, memory=0.5))
        return 0.7 * (common + _series(random, units, years, memory=0.3)).ravel()

    exposure, (unit, year) = random.normal(size=units), np.divmod(np.arange(units * years), years)
    frame = built(noise).assign(unit=unit, year=year, w=random.lognormal(0, 0.4, len(unit)))
    spec = {"fixed_effects": ["unit", "year"], "weights": "w"}
    return frame, ROLES | spec | {"variance": {"kind": "serial", "time": "year"}}


def clustered(random: Generator, count: int = 40, rows: int = 800, bend: float = 1) -> Study:
    g = random.choice(count, rows, p=random.dirichlet(np.full(count, 6)))
    frame = built(
        lambda: 0.5 * random.normal(size=count)[g] + 0.85 * random.normal(size=rows), bend
    )
    return frame.assign(g=g), ROLES | {"cluster": "g"}


def wild(random: Generator) -> Study:
    frame, spec = clustered(random, 10, 500)
    return frame, spec | {"variance": {"kind": "wild_bootstrap"}}


def _coverage(design: Callable[[Generator], Study], random: Generator) -> dict[str, Any]:
    frame, spec = design(random)
    (row,) = (result := ivstack.estimate(frame, spec)).headline
    plain = ivstack.estimate(frame, spec | {"learners": "none", "variance": None})
    return {
        "covers": covers([row.confidence_interval]),
        "its set covers": covers(row.anderson_rubin or []),
        "weak": result.verdict.status == "weak",
        "error over robust 2SLS's": row.std_error / plain.headline[0].std_error,
    }


def _nulls(field: str, random: Generator) -> dict[str, Any]:
    """Half of the studies have clusters, and one column is often missing."""
    frame, spec = clustered(random, int(random.choice([40, 800])), 600)
    frame, names = frame.assign(w0=frame.w0.mask(random.random(600) < 0.2)), ["w0", "w1", "w2"]
    spec |= {"folds": 2}
    if field == "balance":
        test = ivstack.estimate(frame, spec, checks={"pretreatment": names}).pretreatment
        return {"rejects": test.p_value < 0.05, "one rejects": test.columns[0].p_value < 0.05}
    result = ivstack.estimate(frame, spec | {"outcome": "w3", "other_outcomes": names})
    rows = [result.headline[0], *(each.estimates[-1] for each in result.other_outcomes)]
    return {
        "rejects": min(row.adjusted_p_value for row in rows) < 0.05,
        "unadjusted": min(row.p_value for row in rows) < 0.05,
    }


def planted(random: Generator, strength: float) -> tuple[Study, set[str]]:
    """One product, square or step confounds, among six controls."""
    rows, names = int(random.integers(800, 3000)), [f"x{at}" for at in range(6)]
    x = pd.DataFrame(random.normal(size=(rows, 6)), columns=names)
    x["x0"], x["x1"] = 1 * (x.x0 > 0), np.exp(x.x1 / 2)
    a, b = random.choice(names[1:]), random.choice(names)
    term = (x[a] > x[a].median()) * 1.0 if a == b and random.random() < 0.5 else x[a] * x[b]
    confounder = strength * term / term.std() + x.x2
    (luck, shock, error) = random.normal(size=(3, rows))
    d = (z := 0.7 * confounder + luck) + shock
    frame = x.assign(z=z, d=d, y=EFFECT * d + confounder + shock + error)
    return (frame, ROLES | {"controls": names}), {a, b}


def _gap(strength: float, random: Generator) -> dict[str, Any]:
    study, names = planted(random, strength)
    gap = ivstack.estimate(*study).gap
    named = {name for name in study[1]["controls"] if gap and name in gap[0].term}
    return {"names it first": named == names, "empty": not gap, "terms": len(gap)}


CASES = {
    **{each.__name__: partial(_coverage, each) for each in (spatial, serial, panel, wild)},
    **{name: partial(_nulls, name) for name in ("balance", "family")},
    "planted": partial(_gap, 1),
    "linear": partial(_gap, 0),
}


def _one(name: str, seed: int) -> dict[str, Any]:
    return CASES[name](np.random.default_rng(seed))


if __name__ == "__main__":
    with every_core() as pool:
        for name in sys.argv[2:] or CASES:
            found = pd.DataFrame(pool.map(partial(_one, name), range(int([*sys.argv, 500][1]))))
            print(f"{name}: {found.astype(float).mean().round(3).to_dict()}", flush=True)
