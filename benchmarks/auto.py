"""The `auto` stack against `published` and DoubleML: time from POST to result, and error.

python -m benchmarks.auto [NAME...] [--file DATA --spec SPEC] [--peers]
"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.harness import Serve
from benchmarks.race import Run, timed
from benchmarks.speed import cold
from benchmarks.studies import STUDIES
from benchmarks.workloads import WORKLOADS, from_file


def errors(run: Run) -> list[float]:
    return [nuisance["mspe"] for nuisance in run.answer["result"]["nuisances"]]


def compare(url: str, frame: pd.DataFrame, spec: peers.Spec, with_peers: bool) -> str:
    """`auto` runs before, between and after the others, and its median counts."""
    spec = spec | {"folds": 5, "fold_column": None}
    if not spec.get("cluster"):
        frame = frame.assign(fold=np.random.default_rng(0).permutation(len(frame)) % 5)
        spec["fold_column"] = "fold"
    runs = [cold(url, frame, spec | {"learners": "auto"})]
    published = cold(url, frame, spec | {"learners": "published"})
    others = {"published": (published.seconds, errors(published))}
    runs.append(cold(url, frame, spec | {"learners": "auto"}))
    if with_peers:
        same = timed(peers.double_ml, frame, published.answer["spec"])
        quick = timed(peers.quick_double_ml, frame, spec)
        others |= {
            "DoubleML": (same.seconds, None),
            "quick DoubleML": (quick.seconds, quick.answer),
        }
    runs.append(cold(url, frame, spec | {"learners": "auto"}))
    ours = median(run.seconds for run in runs)
    parts = [f"auto {ours:.2f} s"]
    for name, (seconds, theirs) in others.items():
        ratios = "" if theirs is None else f", errors {np.divide(errors(runs[0]), theirs).round(3)}"
        parts.append(f"{name} {seconds:.2f} s ({seconds / ours:.1f} times{ratios})")
    return "; ".join(parts)


if __name__ == "__main__":
    every = WORKLOADS | STUDIES
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(every)}; default: all")
    parser.add_argument("--file", type=Path, help="time this data file")
    parser.add_argument("--spec", type=Path, help="its spec")
    parser.add_argument("--peers", action="store_true", help="time DoubleML too")
    options = parser.parse_args()
    chosen = {name: every[name] for name in options.names or every}
    if options.file:
        chosen = {options.file.name: lambda: from_file(options.file, options.spec)}
    with TemporaryDirectory() as folder, Serve(Path(folder)) as serve:
        cold(serve.url, *STUDIES["card"]())  # Warms both workers.
        for name, workload in chosen.items():
            print(f"{name}: {compare(serve.url, *workload(), options.peers)}", flush=True)
