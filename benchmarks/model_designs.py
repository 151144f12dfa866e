"""Simulated designs for the models besides `pliv`. In each, the linear counterpart is biased."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, ndtri

from benchmarks.designs import EFFECT, Study, panel, uneven

ROLES = {"outcome": "y", "treatments": ["d"], "controls": ["x1", "x2"]}


def _frame(**columns: Any) -> pd.DataFrame:
    return pd.DataFrame({name: 1 * values for name, values in columns.items()})


def confounded_dose(random: Generator, rows: int = 1000) -> Study:
    x1, x2, v, error = random.normal(size=(4, rows))
    g = abs(x1) + 0.5 * x1 * x2 + np.tanh(2 * x2)
    y = EFFECT * (g + v) + g + error * (0.7 + 0.3 * abs(x1))
    return _frame(y=y, d=g + v, x1=x1, x2=x2), ROLES | {"model": "plr"}


def dose_in_panel(random: Generator) -> Study:
    """The panel's instrument, as a treatment that acts by itself."""
    frame, spec = panel(random, bend=1)
    frame = frame.assign(y=frame.y + EFFECT * (frame.z - frame.d), d=frame.z)
    return frame, spec | {"model": "plr", "instruments": []}


def bent_instrument(random: Generator, rows: int = 1000, strength: float = 1) -> Study:
    """The instrument acts mostly through its square."""
    x1, x2, v, shock, noise = random.normal(size=(5, rows))
    z, g = v + 0.5 * abs(x1), abs(x1) + 0.5 * x1 * x2
    d = strength * 0.5 * z**2 + g + shock
    y = EFFECT * d + 2 * g + 0.7 * (shock + noise)
    spec = ROLES | {"model": "flexible_iv", "instruments": ["z"]}
    return _frame(y=y, d=d, z=z, x1=x1, x2=x2), spec


def judges(
    random: Generator, count: int = 200, cases: int = 25, courts: int = 20, spread: float = 0.3
) -> Study:
    """Cases fall to judges at random within courts."""
    judge = np.repeat(np.arange(count), cases)
    court = judge % courts
    x1, x2, shock, noise = random.normal(size=(4, len(judge)))
    place = random.normal(size=courts)[court]
    d = spread * random.normal(size=count)[judge] + 0.5 * place + 0.5 * x1 + shock > 0
    y = EFFECT * d + place + x1 + abs(x2) + 0.7 * (shock + noise)
    spec = {"instruments": ["judge"], "categorical": ["judge"], "fixed_effects": ["court"]}
    frame = _frame(y=y, d=d, judge=judge, court=court, x1=x1, x2=x2)
    return frame, ROLES | spec | {"model": "flexible_iv"}


def compliers(random: Generator, rows: int = 3000, share: float = 0.6) -> Study:
    """The offer's odds bend with the controls, and only compliers have the effect on average."""
    x1, x2, error = random.normal(size=(3, rows))
    z = random.random(rows) < expit(0.8 * abs(x1) + 0.5 * x2 - 0.5)
    rank = random.random(rows)
    complies, always = rank < share, rank > 1 - 0.375 * (1 - share)
    d = always | (complies & z)
    y = np.where(complies, EFFECT + x2, 2.0) * d + abs(x1) + x2 + always + error
    return _frame(y=y, d=d, z=z, x1=x1, x2=x2), ROLES | {"model": "late", "instruments": ["z"]}


def selection(random: Generator, model: str, rows: int = 2000, pull: float = 1) -> Study:
    """Those who gain most are likeliest to be treated. `pull` widens the propensities."""

    def propensity(x1: Any, x2: Any) -> Any:
        return expit(pull * (abs(x1) + 0.6 * x2 - 1))

    grid = ndtri((np.arange(300) + 0.5) / 300)
    centre = np.average(grid, weights=propensity(grid[:, None], grid).mean(0)) * (model == "att")
    x1, x2 = random.normal(size=(2, rows))
    m = propensity(x1, x2)
    d = random.random(rows) < m
    y = (EFFECT + x2 - centre) * d + abs(x1) + x2 + random.normal(size=rows)
    return _frame(y=y, d=d, x1=x1, x2=x2), ROLES | {"model": model}


def in_villages(design: Callable[[Generator], Study], random: Generator) -> Study:
    """Weighted and unbalanced, in 60 clusters whose shock falls on the treated."""
    frame, spec = uneven(design, random)
    village = random.integers(60, size=len(frame))
    frame = frame.assign(village=village, y=frame.y + frame.d * random.normal(0, 0.5, 60)[village])
    return frame, spec | {"cluster": "village"}


_ONE_EACH: dict[str, Callable[[Generator], Study]] = {
    "plr": confounded_dose,
    "flexible_iv": bent_instrument,
    "judges": judges,
    "late": compliers,
    "ate": partial(selection, model="ate"),
    "att": partial(selection, model="att"),
}
MODEL_STUDIES = {
    **_ONE_EACH,
    **{f"{name}, villages": partial(in_villages, design) for name, design in _ONE_EACH.items()},
    "plr, panel": partial(uneven, dose_in_panel),
    "judges, two a court": partial(judges, courts=100),
    "judges, 16 busy ones": partial(judges, count=16, cases=300, courts=2),
    "judges, 6 cases each": partial(judges, count=1000, cases=6, spread=0.4),
    "judges, all alike": partial(judges, spread=0),
    "flexible_iv, irrelevant": partial(bent_instrument, strength=0),
    "late, few compliers": partial(compliers, share=0.03),
    **{f"ate, pull {pull}": partial(selection, model="ate", pull=pull) for pull in (2, 3, 5)},
}
