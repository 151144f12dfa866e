"""ivstack through HTTP, beside DoubleML and the bare XGBoost fits, on two cores.

python -m benchmarks.speed [WORKLOAD...] [--file DATA --spec SPEC] [--scaling]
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

RUNS = 3


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    answer = work(*arguments)
    return time.perf_counter() - started, answer


def cold(api: Api, frame: pd.DataFrame, spec: peers.Spec, runs: int = RUNS) -> tuple[float, Any]:
    """The median seconds from POST to result, and the job. A new upload has no cached fits."""
    times = []
    for _ in range(runs):
        dataset = api.upload(frame)
        seconds, job = timed(api.run, spec | {"dataset_id": dataset})
        if job["progress"]["fits_reused"]:
            raise RuntimeError("the run was not cold")
        api.delete(f"/datasets/{dataset}")
        times.append(seconds)
    return median(times), job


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


def compare(name: str, frame: pd.DataFrame, spec: peers.Spec, folder: Path) -> None:
    with Serve(folder) as serve:
        ours, job = cold(serve.api, frame, spec)
    floor, _ = timed(peers.bare_xgboost, frame, job["spec"])
    theirs, estimate = timed(peers.double_ml, frame, job["spec"])
    distinct = len(frame[spec["controls"]].drop_duplicates())
    print(
        f"{name}, {len(frame):,} rows, {distinct:,} distinct: ivstack {ours:.2f} s, "
        f"DoubleML {theirs:.2f} s ({theirs / ours:.1f} times), floor {floor:.2f} s "
        f"(ivstack is {ours / floor:.2f} of it); estimates "
        f"{job['result']['headline'][0]['estimate']:.4f} and {estimate:.4f}",
        flush=True,
    )


def scaling(name: str, frame: pd.DataFrame, spec: peers.Spec, folder: Path) -> None:
    def report(what: str, seconds: float, unit: float, of: str = "the job") -> None:
        print(f"{name}, {what}: {seconds:.3f} s, {seconds / unit:.2f} times {of}", flush=True)

    with Serve(folder) as serve:
        api = serve.api
        single, job = cold(api, frame, spec)
        yardstick = median(timed(peers.one_fit, frame, job["spec"])[0] for _ in range(RUNS))
        report("the job", single, yardstick, f"one fit of {yardstick:.2f} s")
        worker, _ = peak_megabytes(serve, lambda: cold(api, frame, spec, 1))
        print(f"{name}, the largest worker process: {worker:.0f} MB")
        checks = {"unconstrained": True, "placebo": {"columns": spec["controls"][2:3]}}
        report("the whole study", cold(api, frame, spec | {"checks": checks})[0], single)
        warm = spec | {"dataset_id": api.upload(frame)}
        api.run(warm)
        report("the same job again, from the cache", timed(api.run, warm)[0], single)
        small = spec | {"learners": [{"kind": "ols"}], "fold_column": None, "folds": 5}
        report("ols on 1,000 rows", cold(api, frame.head(1000), small, 9)[0], single)
        tenfold = pd.concat([frame] * 10)
        report("ten times the rows", cold(api, tenfold, spec)[0], single)
        _, largest = peak_megabytes(serve, lambda: cold(api, tenfold, spec, 1))
        print(f"{name}, the largest process with ten times the rows: {largest:.0f} MB")
    with Serve(folder, workers=1) as serve:
        report("one worker", cold(serve.api, frame, spec)[0], single)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--file", type=Path, help="time this data file, with no missing values")
    parser.add_argument("--spec", type=Path, help="its spec")
    parser.add_argument("--scaling", action="store_true", help="vary the job instead of the tool")
    options = parser.parse_args()
    workloads = {name: WORKLOADS[name] for name in options.workloads or WORKLOADS}
    if options.file:
        table = read_table(options.file, options.file.name, Limits())
        workloads = {
            options.file.name: lambda: with_folds(table, json.loads(options.spec.read_text()))
        }
    for name, workload in workloads.items():
        with TemporaryDirectory() as folder:
            (scaling if options.scaling else compare)(name, *workload(), Path(folder))
