"""Coverage on studies drawn at random: `python -m benchmarks.drawn [STUDIES] [--tuning]`."""

import argparse
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import pandas as pd

import ivstack
from benchmarks.coverage import every_core
from benchmarks.drawn.covariates import REPORTING, TUNING
from benchmarks.drawn.layouts import LAYOUTS
from benchmarks.drawn.studies import begin, draw
from ivstack_schemas.result import STACKING, Estimate, leading


def _one(sources: dict[str, str], rows: int | None, seed: int) -> dict[str, Any]:
    study = draw(seed, sources, rows)
    result = ivstack.estimate(study.frame, study.spec)
    row, (estimate, error, width) = leading(result.estimates)[0], study.oracle
    stack = next(each for each in result.estimates if each.estimator == STACKING)

    def covers(each: Estimate) -> bool:
        return each.confidence_interval.lower <= study.effect <= each.confidence_interval.upper

    flagged = result.verdict.status != "identified" or row.poor_fit
    return {
        "model": study.model,
        "layout": study.layout,
        "covered": covers(row),
        "by the stack": covers(stack),
        "by the oracle": abs(estimate - study.effect) <= width / 2,
        "flagged": flagged,
        "far": abs(row.estimate - study.effect) > 4 * row.std_error and not flagged,
        "ours": ((row.estimate - study.effect) / error) ** 2,
        "theirs": ((estimate - study.effect) / error) ** 2,
        "width": (row.confidence_interval.upper - row.confidence_interval.lower) / width,
    }


def _summary(found: pd.DataFrame) -> pd.Series:
    """Errors are in units of the oracle's standard error, so that every study counts the same."""
    shares = found[["covered", "by the stack", "by the oracle", "flagged"]].mean()
    others = {
        "studies": len(found),
        "missed by 4, unflagged": found.far.sum(),
        "error over the oracle's": np.sqrt(found.ours.mean() / found.theirs.mean()),
        "median width over the oracle's": found.width.median(),
    }
    return pd.concat([shares, pd.Series(others)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("studies", type=int, nargs="?", default=1200)
    parser.add_argument("--tuning", action="store_true", help="use the data sets for tuning")
    parser.add_argument("--rows", type=int, help="default: 500 to 4,000")
    parser.add_argument("--layout", choices=LAYOUTS, help="draw only this one")
    parser.add_argument("--seed", type=int, default=0, help="the first study's")
    options = parser.parse_args()
    sources = TUNING if options.tuning else REPORTING
    seeds = (s for s in count(options.seed) if options.layout in (None, begin(s, sources)[2]))
    with every_core() as pool:
        rows = pool.map(partial(_one, sources, options.rows), islice(seeds, options.studies))
        found = pd.DataFrame(rows).assign(all="all")
    tables = [found.groupby(by).apply(_summary) for by in ("all", "model", "layout")]
    print(pd.concat(tables).round(3).to_string())
