"""Each model's default job in the library, over HTTP and on the command line.

python -m benchmarks.doors [MODEL...]
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

import ivstack
from benchmarks.designs import Study
from benchmarks.harness import Serve
from benchmarks.quasi_designs import adoption, cutoff
from benchmarks.race import timed
from benchmarks.speed import cold
from ivstack.models import model_named
from ivstack_schemas.models import QUESTIONS


def study(model: str, rows: int) -> Study:
    random = np.random.default_rng(77)
    if model == "rd":
        return cutoff(random, rows, jump=0.7, controls=True)[:2]
    if model == "did":
        return adoption(random, rows // 8, 8, controls=True)[:2]
    x = random.gamma(3, size=(rows, 8))
    x[:, 5:] = x[:, 5:] > 3
    confounder = np.log(x[:, 0]) * x[:, 5] + np.tanh(x[:, 1] - 3) + 0.1 * x[:, 2]
    shock = random.normal(size=rows)
    z = 1 * (random.random(rows) < expit(confounder - 0.8))
    instrumented = model_named(model).source == "instrument"
    d = 1 * (2 * z + confounder + shock > 1.8) if instrumented else z
    frame = pd.DataFrame(x).add_prefix("x")
    spec = {"model": model, "outcome": "y", "treatments": "d", "controls": list(frame)}
    return frame.assign(z=z, d=d, y=d + confounder + shock), spec | {
        "instruments": ["z"] * instrumented
    }


def on_command_line(folder: Path, frame: pd.DataFrame, spec: dict) -> float:
    frame.to_parquet(data := folder / "data.parquet")
    (file := folder / "spec.json").write_text(json.dumps(spec))
    command = [sys.executable, "-m", "ivstack_service", "run", data, file]
    return timed(partial(subprocess.run, command, capture_output=True, check=True)).seconds


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Serve(Path(folder)) as serve:
        for _ in range(2):  # Warms this process and both workers.
            cold(serve.url, *study("late", 2000))
            ivstack.estimate(*study("late", 2000))
        for name in sys.argv[1:] or QUESTIONS:
            for size in (2000, 200_000):
                job = study(name, size)
                here, there = timed(ivstack.estimate, *job).seconds, cold(serve.url, *job).seconds
                typed = on_command_line(Path(folder), *job)
                print(
                    f"{name}, {size:,} rows: {here:.2f}, {there:.2f} and {typed:.2f} s", flush=True
                )
