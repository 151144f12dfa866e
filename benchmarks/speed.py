"""ivstack through HTTP, beside DoubleML and the bare XGBoost fits, on two cores.

python -m benchmarks.speed [WORKLOAD...] [--file DATA --spec SPEC] [--scaling] [--runs N]
"""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import psutil

from benchmarks import peers
from benchmarks.harness import Api, Serve
from benchmarks.workloads import WORKLOADS, with_folds
from ivstack_schemas.limits import Limits
from ivstack_service.readers import read_table


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    answer = work(*arguments)
    return time.perf_counter() - started, answer


def cold(api: Api, frame: pd.DataFrame, spec: peers.Spec) -> tuple[float, Any]:
    """The seconds from POST to result, and the job. A new upload has no cached fits."""
    dataset = api.upload(frame)
    seconds, job = timed(api.run, spec | {"dataset_id": dataset})
    if job["progress"]["fits_reused"]:
        raise RuntimeError("the run was not cold")
    api.delete(f"/datasets/{dataset}")
    return seconds, job


def in_turns(title: str, runs: int, tasks: dict[str, Callable[[], tuple[float, Any]]]) -> None:
    """Median times, beside the first task's. They take turns: a machine's speed drifts."""
    rounds = [{name: task()[0] for name, task in tasks.items()} for _ in range(runs)]
    first = median(each[next(iter(tasks))] for each in rounds)
    print(title)
    for name in tasks:
        times = [each[name] for each in rounds]
        print(
            f"  {name}: {median(times):.3f} s ({min(times):.3f} to {max(times):.3f}), "
            f"{median(times) / first:.2f} times the first",
            flush=True,
        )


def peak_megabytes(serve: Serve, work: Callable[[], object]) -> tuple[float, float]:
    """Of the largest worker process, and of the largest process of any kind."""
    peaks: dict[psutil.Process, float] = {}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            for process in serve.family():
                with suppress(psutil.NoSuchProcess):
                    peaks[process] = max(peaks.get(process, 0), process.memory_info().rss / 1e6)
            time.sleep(0.02)
        running.result()
    return max(peaks[process] for process in serve.child("worker").children()), max(peaks.values())


def compare(name: str, frame: pd.DataFrame, spec: peers.Spec, folder: Path, runs: int) -> None:
    estimates = {}

    def peer() -> tuple[float, float]:
        seconds, estimates["DoubleML"] = timed(peers.double_ml, frame, job["spec"])
        return seconds, estimates["DoubleML"]

    with Serve(folder) as serve:
        _, job = cold(serve.api, frame, spec)
        estimates["ivstack"] = job["result"]["headline"][0]["estimate"]
        distinct = len(frame[spec["controls"]].drop_duplicates())
        tasks = {
            "ivstack": lambda: cold(serve.api, frame, spec),
            "floor": lambda: timed(peers.bare_xgboost, frame, job["spec"]),
            "DoubleML": peer,
        }
        in_turns(f"{name}: {len(frame):,} rows, {distinct:,} distinct", runs, tasks)
    print("  estimates:", ", ".join(f"{tool} {value:.4f}" for tool, value in estimates.items()))


def scaling(name: str, frame: pd.DataFrame, spec: peers.Spec, folder: Path, runs: int) -> None:
    checks = {"unconstrained": True, "placebo": {"columns": spec["controls"][2:3]}}
    small = spec | {"learners": [{"kind": "ols"}], "fold_column": None, "folds": 5}
    tenfold = pd.concat([frame] * 10)
    with Serve(folder / "two") as two, Serve(folder / "one", workers=1) as one:
        api = two.api
        warm = api.run(spec | {"dataset_id": api.upload(frame)})["spec"]
        worker, _ = peak_megabytes(two, lambda: cold(api, frame, spec))
        tasks = {
            "the job": lambda: cold(api, frame, spec),
            "one XGBoost fit on half the rows": lambda: timed(peers.one_fit, frame, warm),
            "one worker": lambda: cold(one.api, frame, spec),
            "the whole study": lambda: cold(api, frame, spec | {"checks": checks}),
            "again, from the cache": lambda: timed(api.run, warm),
            "ols on 1,000 rows": lambda: cold(api, frame.head(1000), small),
            "ten times the rows": lambda: cold(api, tenfold, spec),
        }
        in_turns(name, runs, tasks)
        _, largest = peak_megabytes(two, lambda: cold(api, tenfold, spec))
    print(f"  memory: a worker {worker:.0f} MB; any process, ten times the rows, {largest:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--file", type=Path, help="time this data file, with no missing values")
    parser.add_argument("--spec", type=Path, help="its spec")
    parser.add_argument("--scaling", action="store_true", help="vary the job instead of the tool")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    workloads = {name: WORKLOADS[name] for name in options.workloads or WORKLOADS}
    if options.file:
        table = read_table(options.file, options.file.name, Limits())
        workloads = {
            options.file.name: lambda: with_folds(table, json.loads(options.spec.read_text()))
        }
    for name, workload in workloads.items():
        with TemporaryDirectory() as folder:
            (scaling if options.scaling else compare)(name, *workload(), Path(folder), options.runs)
