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


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "census": lambda: with_folds(census.census80(), census.SPEC),
    "census-like": census_like,
    "continuous": lambda: continuous(100_000, 10),
    "wide": lambda: continuous(10_000, 100),
    "small": lambda: continuous(1_000, 5),
}
