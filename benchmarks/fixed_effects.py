"""No learners on a large panel, beside pyfixest: `python -m benchmarks.fixed_effects`."""

from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyfixest

import ivstack
from benchmarks.harness import Serve
from benchmarks.race import timed
from benchmarks.speed import cold, peak_megabytes

RUNS = 3
CONTROLS = [f"x{at}" for at in range(5)]
FORMULA = f"y ~ {' + '.join(CONTROLS)} | unit + year | d ~ z"
SPEC = {
    "outcome": "y",
    "treatments": ["d"],
    "instruments": ["z"],
    "controls": CONTROLS,
    "fixed_effects": ["unit", "year"],
    "cluster": "unit",
    "learners": "none",
}


def panel(units: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(10 * units), 10)
    effects = random.normal(size=units)[unit] + random.normal(size=10)[year]
    *x, z, shock = random.normal(size=(7, len(unit))) + effects
    d = z + x[0] + shock + random.normal(size=len(unit))
    columns = {"y": 0.5 * d + sum(x) + shock, "d": d, "z": z, "unit": unit, "year": year}
    return pd.DataFrame(dict(zip(CONTROLS, x, strict=True)) | columns)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Serve(Path(folder)) as serve:
        for frame in map(panel, (10_000, 100_000)):
            contestants = {
                "pyfixest": partial(timed, pyfixest.feols, FORMULA, frame, {"CRV1": "unit"}),
                "ivstack.estimate": partial(timed, ivstack.estimate, frame, SPEC),
                "POST to result": partial(cold, serve.url, frame, SPEC),
            }
            turns = [[run().seconds for run in contestants.values()] for _ in range(RUNS + 1)]
            for name, *seconds in zip(contestants, *turns[1:], strict=True):  # Once warm.
                print(f"{len(frame):,} rows, {name}: {median(seconds):.2f} s", flush=True)
        largest = peak_megabytes(serve, partial(cold, serve.url, frame, SPEC))[1]
        print(f"The largest process: {largest:.0f} MB")
