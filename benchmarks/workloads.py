"""Data and specs to time. Each has the published learners and two folds: even and odd rows."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ivstack import census
from ivstack_schemas.limits import Limits
from ivstack_schemas.resources import Reading
from ivstack_service.readers import read_table

Workload = tuple[pd.DataFrame, dict[str, Any]]


def with_folds(frame: pd.DataFrame, spec: dict[str, Any]) -> Workload:
    return frame.assign(fold=np.arange(len(frame)) % 2), spec | {
        "fold_column": "fold",
        "learners": "published",
    }


def by_default(workload: Workload) -> Workload:
    """With the default learners and folds."""
    frame, spec = workload
    kept = {name: x for name, x in spec.items() if name not in ("fold_column", "folds", "learners")}
    return frame.drop(columns="fold", errors="ignore"), kept


def from_file(data: Path, spec: Path) -> Workload:
    columns = read_table(data, data.name, Limits(), Reading())
    frame = pd.DataFrame({name: column.values for name, column in columns.items()})
    return frame, json.loads(spec.read_text())


def census_like(rows: int = 250_000) -> Workload:
    """Eight discrete controls, which 250,000 rows combine in about 25,000 ways."""
    random = np.random.default_rng(0)
    age = np.clip(random.normal(30, 3.5, rows).round(), 21, 35)
    frame = pd.DataFrame(
        {
            "boy1st": random.random(rows) < 0.51,
            "boy2nd": random.random(rows) < 0.51,
            "agem1": age,
            "agefstm": np.clip(random.normal(21, 3, rows).round(), 15, age - 2),
            "blackm": random.random(rows) < 0.05,
            "hispm": random.random(rows) < 0.05,
            "othracem": random.random(rows) < 0.03,
            "educm": np.clip(random.normal(12.5, 2.4, rows).round(), 0, 20),
        }
    ).astype(int)
    controls, taste = list(frame), random.normal(size=rows)
    years = np.sqrt(frame.agem1 - frame.agefstm)
    frame["samesex"] = frame.boy1st == frame.boy2nd
    frame["morekids"] = 0.2 * frame.samesex + 0.7 * years - 0.03 * frame.educm + taste > 2
    pull = 0.2 * years + 0.05 * frame.educm - 0.3 * frame.morekids - 0.3 * taste
    frame["workedm"] = pull + random.normal(size=rows) > 1
    return with_folds(frame.astype(int), census.SPEC | {"controls": controls})


def continuous(rows: int, columns: int) -> Workload:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    controls, (e, u, v) = list(frame), random.normal(size=(3, rows))
    confounder = np.sin(frame.x0) + frame.x2 * frame.x3 + 0.5 * frame.x1
    frame["z"] = 0.5 * confounder + e
    frame["d"] = frame.z + confounder + u
    frame["y"] = frame.d + confounder + 0.5 * u + v
    spec = {"outcome": "y", "treatments": ["d"], "instruments": ["z"], "controls": controls}
    return with_folds(frame, spec | {"forbidden_interactions": [["x0", "x1"]]})


def skewed(rows: int, columns: int) -> Workload:
    """Controls like those of a survey: amounts, counts and dummies."""
    frame, spec = continuous(rows, columns)
    frame["x0"] = np.exp(frame.x0)
    for at, name in enumerate(spec["controls"][4:]):
        x = frame[name]
        frame[name] = [np.exp(x), (3 * x).round(), x, 1 * (x > 0.5)][at % 4]
    return frame, spec


def workers_and_firms(rows: int) -> Workload:
    """Few workers move, and only to nearby firms, so the two effects are poorly connected."""
    random = np.random.default_rng(1)
    (frame, spec) = by_default(continuous(rows, 5))
    firms = rows // 50
    moves = random.integers(-5, 6, (rows // 5, 5)) * (random.random((rows // 5, 5)) < 0.05)
    firm = (random.integers(firms, size=(rows // 5, 1)) + moves.cumsum(axis=1)) % firms
    frame = frame.assign(worker=np.arange(rows) // 5, firm=firm.ravel())
    return frame, spec | {"fixed_effects": ["worker", "firm"], "cluster": "worker"}


def quarters_of_birth(rows: int = 329_509) -> Workload:
    """The shape of Angrist and Krueger's study: 180 dummies of quarter by year and by state."""
    random = np.random.default_rng(0)
    quarter, year, state = (random.integers(count, size=rows) for count in (4, 10, 51))
    d = 0.1 * quarter + np.sin(state) + 3 * (ability := random.normal(size=rows))
    y = 0.1 * d + 0.2 * ability + random.normal(size=rows)
    frame = pd.DataFrame({"y": y, "d": d, "quarter": quarter, "year": year, "state": state})
    return frame, {
        "formula": "y ~ C(year) + C(state) | d ~ C(quarter):C(year) + C(quarter):C(state)"
    }


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "census": lambda: with_folds(census.census80(), census.SPEC),
    "census-like": census_like,
    "continuous": lambda: continuous(100_000, 10),
    "wide": lambda: continuous(10_000, 100),
    "small": lambda: continuous(1_000, 5),
    "2,000 by 12": lambda: continuous(2000, 12),
    "20,000 by 60": lambda: continuous(20_000, 60),
    "200,000 by 12": lambda: continuous(200_000, 12),
    "survey": lambda: skewed(50_000, 24),
    "register": lambda: skewed(500_000, 8),
    "very wide": lambda: skewed(4000, 200),
}
