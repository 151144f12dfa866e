"""A table of six outcomes against one of them: `python -m benchmarks.table`."""

from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import ivstack
from benchmarks.harness import Api, Serve
from benchmarks.peers import Spec
from benchmarks.race import timed
from benchmarks.studies import STUDIES
from benchmarks.workloads import WORKLOADS, continuous

RUNS = 3


def here(frame: pd.DataFrame, specs: list[Spec]) -> float:
    return timed(lambda: ivstack.table(ivstack.estimate(frame, specs)).to_latex()).seconds


def over_http(api: Api, frame: pd.DataFrame, specs: list[Spec]) -> float:
    """All are posted at once, to a new data set."""
    dataset = api.upload(frame)

    def table() -> None:
        ids = [api.submit(spec | {"dataset_id": dataset}) for spec in specs]
        jobs = ",".join(api.finish(id)["id"] for id in ids)
        api.get("/tables", params={"jobs": jobs, "format": "latex"}).raise_for_status()

    return timed(table).seconds


if __name__ == "__main__":
    workloads = {name: (STUDIES | WORKLOADS)[name] for name in ("card", "labsup", "census")}
    workloads["20,000 rows, continuous"] = partial(continuous, 20_000, 10)
    with TemporaryDirectory() as folder, Serve(Path(folder)) as serve:
        for name, workload in workloads.items():
            frame, spec = workload()
            y = frame[spec["outcome"]].to_numpy()
            noise = np.random.default_rng(0).normal(0, y.std() / 2, (6, len(y)))
            frame = frame.assign(**{f"y{at}": y + each for at, each in enumerate(noise)})
            spec = spec | {"learners": "auto", "fold_column": None, "folds": 5}
            specs = [spec | {"outcome": f"y{at}"} for at in range(6)]
            for door, run in {"library": here, "HTTP": partial(over_http, serve.api)}.items():
                turns = [(run(frame, specs[:1]), run(frame, specs)) for _ in range(RUNS)]
                one, six = map(median, zip(*turns, strict=True))
                print(
                    f"{name}, {door}: {one:.2f} s and {six:.2f} s, {six / one:.1f} times",
                    flush=True,
                )
