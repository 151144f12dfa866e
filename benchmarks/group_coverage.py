"""Subgroups by simulation: `python -m benchmarks.group_coverage [DRAWS]`.

The effect is the same in every level, so the test of that should reject 5% of the draws.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import ivstack
from benchmarks.coverage import DESIGNS, covers, every_core
from ivstack_schemas.result import leading


def _kinds(count: int) -> Callable[[pd.DataFrame, dict[str, Any]], Any]:
    return lambda frame, spec: np.arange(len(frame)) % count


LEVELS = {
    "panel, by period": ("panel", lambda frame, spec: np.arange(len(frame)) % 8 // 4),
    "panel, uneven, by 10 sets of units": (
        "panel, uneven",
        lambda frame, spec: frame[spec["cluster"]] % 10,
    ),
    "few_clusters, by 2 kinds of row": ("few_clusters", _kinds(2)),
    "50 clusters, by 3 and 47 of them": ("50 clusters", lambda frame, spec: frame.state < 3),
    "50 clusters, by 4, 8 and 38": (
        "50 clusters",
        lambda frame, spec: np.digitize(frame.state, [4, 12]),
    ),
    "regions": ("regions", lambda frame, spec: frame.region),
    "two_way, by 3 kinds of row": ("two_way", _kinds(3)),
    "plr, villages, by a control's sign": ("plr, villages", lambda frame, spec: frame.x1 > 0),
    "late, villages, by 4 kinds of row": ("late, villages", _kinds(4)),
    "ate, villages, by 6 sets of them": ("ate, villages", lambda frame, spec: frame.village % 6),
}


def _one_draw(name: str, changes: dict[str, Any], seed: int) -> dict[str, float]:
    design, levels = LEVELS[name]
    frame, spec = DESIGNS[design](np.random.default_rng(seed))
    groups = ivstack.estimate(frame.assign(by=levels(frame, spec)), spec | changes, by="by").groups
    rows = [row for level in groups.levels for row in leading(level.estimates)]
    return {
        "covers": np.mean([covers([row.confidence_interval]) for row in rows]),
        "weak": np.mean([row.status == "weak" for row in rows]),
        "collapsed": np.mean([row.status == "collapsed" for row in rows]),
        "poor": np.mean([row.poor_fit for row in rows]),
        "rejects": np.nan if groups.p_value is None else groups.p_value < 0.05,
    }


def simulate(name: str, draws: int, map: Any = map, **changes: object) -> dict[str, float]:
    found = pd.DataFrame(map(partial(_one_draw, name, changes), range(draws)))
    return found.astype(float).mean(skipna=False).to_dict()


if __name__ == "__main__":
    with every_core() as pool:
        for name in LEVELS:
            shares = simulate(name, int(sys.argv[1]) if sys.argv[1:] else 200, pool.map)
            print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in shares.items()), flush=True)
