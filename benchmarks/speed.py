"""ivstack through HTTP, beside DoubleML and the bare XGBoost fits, on two cores.

python -m benchmarks.speed [WORKLOAD...] [--file DATA --spec SPEC] [--scaling] [--runs N] [--whole]
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil

from benchmarks import peers
from benchmarks.harness import Api, Serve
from benchmarks.race import Contestant, Run, race, timed
from benchmarks.workloads import WORKLOADS, from_file, with_folds
from ivstack.data.tidying import tidy_frame
from ivstack.design.preparation import prepare

TURN = 0.25
"""Seconds. A service that stays frozen for 2 s takes its Redis for lost."""


def cold(url: str, frame: pd.DataFrame, spec: peers.Spec) -> Run:
    """From POST to result. A new upload has no cached fits."""
    with Api(url) as api:
        dataset = api.upload(frame)
        run = timed(api.run, spec | {"dataset_id": dataset})
        if run.answer["progress"]["fits_reused"]:
            raise RuntimeError("the run was not cold")
        api.delete(f"/datasets/{dataset}")
    return run


def cached(url: str, spec: peers.Spec) -> Run:
    with Api(url) as api:
        return timed(api.run, spec)


def job_on(serve: Serve, frame: pd.DataFrame, spec: peers.Spec) -> Contestant:
    return Contestant(partial(cold, serve.url, frame, spec), serve)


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


def compare(
    frame: pd.DataFrame, spec: peers.Spec, folder: Path, runs: int, turn: float | None
) -> None:
    resolved = prepare(tidy_frame(frame), spec).spec.model_dump()
    with Serve(folder) as serve:
        ours = job_on(serve, frame, spec)
        floor = Contestant(partial(timed, peers.bare_xgboost, frame, resolved))
        peer = Contestant(partial(timed, peers.double_ml, frame, resolved))
        race({"ivstack": ours, "floor": floor, "DoubleML": peer}, runs, turn)
    estimate = ours.answer["result"]["headline"][0]["estimate"]
    print(f"  estimates: ivstack {estimate:.4f}, DoubleML {peer.answer:.4f}")


def scaling(
    frame: pd.DataFrame, spec: peers.Spec, folder: Path, runs: int, turn: float | None
) -> None:
    checks = {"unconstrained": True, "placebo": {"columns": spec["controls"][2:3]}}
    small = spec | {"learners": [{"kind": "ols"}], "fold_column": None, "folds": 5}
    tenfold = pd.concat([frame] * 10)
    with Serve(folder) as serve:
        warm = serve.api.run(spec | {"dataset_id": serve.api.upload(frame)})["spec"]
        worker, _ = peak_megabytes(serve, partial(cold, serve.url, frame, spec))
        with Serve(folder / "one", workers=1) as one, Serve(folder / "study") as study:
            close = {
                "the job": job_on(serve, frame, spec),
                "one XGBoost fit": Contestant(partial(timed, peers.one_fit, frame, warm)),
                "one worker": job_on(one, frame, spec),
                "the whole study": job_on(study, frame, spec | {"checks": checks}),
            }
            race(close, runs, turn)
        far_apart = {
            "the job": job_on(serve, frame, spec),
            "again, from the cache": Contestant(partial(cached, serve.url, warm)),
            "ols on 1,000 rows": job_on(serve, frame.head(1000), small),
            "ten times the rows": job_on(serve, tenfold, spec),
        }
        race(far_apart, runs, None)
        _, largest = peak_megabytes(serve, partial(cold, serve.url, tenfold, spec))
    print(f"  memory: a worker {worker:.0f} MB; any process, ten times the rows, {largest:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--file", type=Path, help="time this data file, with no missing values")
    parser.add_argument("--spec", type=Path, help="its spec")
    parser.add_argument("--scaling", action="store_true", help="vary the job instead of the tool")
    parser.add_argument("--runs", type=int, default=2, help="of the slowest contestant")
    parser.add_argument("--whole", action="store_true", help="take turns run by run")
    options = parser.parse_args()
    workloads = {name: WORKLOADS[name] for name in options.workloads or WORKLOADS}
    if options.file:
        workloads = {options.file.name: lambda: with_folds(*from_file(options.file, options.spec))}
    for name, workload in workloads.items():
        frame, spec = workload()
        distinct = len(frame[spec["controls"]].drop_duplicates())
        print(f"{name}: {len(frame):,} rows, {distinct:,} distinct", flush=True)
        with TemporaryDirectory() as folder:
            measure = scaling if options.scaling else compare
            measure(frame, spec, Path(folder), options.runs, None if options.whole else TURN)
