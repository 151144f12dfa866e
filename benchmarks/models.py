"""Each model's time from POST to result, beside `pliv`'s and DoubleML's.

python -m benchmarks.models [--file DATA --spec SPEC]
"""

import argparse
import warnings
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import doubleml
import numpy as np
import pandas as pd
import xgboost as xgb
from joblib import parallel_config

from benchmarks import peers
from benchmarks.harness import Serve
from benchmarks.race import timed
from benchmarks.speed import cold
from benchmarks.studies import STUDIES
from benchmarks.workloads import from_file
from ivstack import census
from ivstack.models import model_named
from ivstack_schemas.models import QUESTIONS

RUNS = 5
ROUNDS, RATE = 100, 0.05


def as_model(spec: peers.Spec, model: str) -> peers.Spec:
    """A `pliv` spec with one instrument, put to another model."""
    instruments = spec["instruments"] if model_named(model).source == "instrument" else []
    return spec | {"model": model, "instruments": instruments, "learners": "auto", "folds": None}


def double_ml(frame: pd.DataFrame, spec: peers.Spec) -> float:
    tuning = {"n_estimators": ROUNDS, "learning_rate": RATE, **peers.tree_constraints(spec)}
    mean, chance = xgb.XGBRegressor(n_jobs=1, **tuning), xgb.XGBClassifier(n_jobs=1, **tuning)
    roles = spec["outcome"], spec["treatments"], spec["controls"], spec["instruments"] or None
    data = doubleml.DoubleMLData(frame, *roles)
    model = {
        "pliv": lambda: doubleml.DoubleMLPLIV(data, mean, mean, mean),
        "plr": lambda: doubleml.DoubleMLPLR(data, mean, mean),
        "flexible_iv": lambda: doubleml.DoubleMLPLIV._partialXZ(data, mean, mean, mean),
        "late": lambda: doubleml.DoubleMLIIVM(data, mean, chance, chance),
        "ate": lambda: doubleml.DoubleMLIRM(data, mean, chance),
        "att": lambda: doubleml.DoubleMLIRM(data, mean, chance, score="ATTE"),
    }[spec["model"]]()
    with parallel_config("threading"), warnings.catch_warnings(action="ignore"):
        return model.fit(n_jobs_cv=2).coef[0]


def beside_pliv(url: str, frame: pd.DataFrame, spec: peers.Spec) -> str:
    turns = [
        [cold(url, frame, as_model(spec, model)).seconds for model in QUESTIONS]
        for _ in range(RUNS)
    ]
    seconds = dict(zip(QUESTIONS, map(median, zip(*turns, strict=True)), strict=True))
    return "; ".join(f"{k} {v:.2f} s ({v / seconds['pliv']:.1f})" for k, v in seconds.items())


def beside_double_ml(url: str, frame: pd.DataFrame, spec: peers.Spec) -> str:
    trees = [{"kind": "xgboost", "rounds": ROUNDS, "learning_rate": RATE}]
    ours = cold(url, frame, spec | {"learners": trees, "folds": 5})
    theirs = timed(double_ml, frame, spec)
    estimates = np.round([ours.answer["result"]["headline"][0]["estimate"], theirs.answer], 3)
    return (
        f"ivstack {ours.seconds:.2f} s, DoubleML {theirs.seconds:.2f} s "
        f"({theirs.seconds / ours.seconds:.1f} times); estimates {estimates}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--file", type=Path, help="time this data file too")
    parser.add_argument(
        "--spec", type=Path, help="its pliv spec, with 0/1 treatment and instrument"
    )
    options = parser.parse_args()
    workloads = {"401ksubs": STUDIES["401ksubs"](), "census": (census.census80(), census.SPEC)}
    if options.file:
        workloads[options.file.name] = from_file(options.file, options.spec)
    with TemporaryDirectory() as folder, Serve(Path(folder)) as serve:
        for name, workload in workloads.items():
            print(f"{name}: {beside_pliv(serve.url, *workload)}", flush=True)
        frame, spec = workloads["census"]
        for model in QUESTIONS:
            compared = beside_double_ml(serve.url, frame, as_model(spec, model))
            print(f"census, {model}, XGBoost alone: {compared}", flush=True)
