"""How soon the service reacts, under default settings: `python -m benchmarks.reactions`."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Api, Serve, kill, wait_for
from benchmarks.workloads import continuous

OLS = {"learners": [{"kind": "ols"}]}


def wait_in_queue(job: dict[str, Any]) -> float:
    started, created = (datetime.fromisoformat(job[at]) for at in ("started_at", "created_at"))
    return (started - created).total_seconds()


def faults(serve: Serve) -> None:
    api, redis = serve.api, serve.redis()
    frame, spec = continuous(20_000, 10)
    spec |= {"dataset_id": api.upload(frame), "fold_column": None}

    def busy(**learner: int) -> str:
        id = api.submit(spec | {"repetitions": 20, "learners": [{"kind": "xgboost", **learner}]})
        wait_for(lambda: redis.zcard("ivstack:leases") == 2)
        return id

    large = busy(rounds=500)
    wait_for(lambda: api.job(large)["progress"]["fits_run"] >= 4)
    progress = api.job(large)["progress"]["fits_run"]
    started = time.monotonic()
    wait_for(lambda: api.job(large)["progress"]["fits_run"] >= progress + 8)
    fit = (time.monotonic() - started) / 4
    waits = [wait_in_queue(api.run(spec | OLS | {"seed": seed})) for seed in range(5)]
    print(f"a small job behind fits of {fit:.2f} s starts within {max(waits):.2f} s")
    api.post(f"/jobs/{large}/cancel")

    endless = busy(rounds=20_000)
    time.sleep(1)
    started = time.monotonic()
    api.post(f"/jobs/{endless}/cancel")
    following = busy(rounds=20_001)
    print(f"after a cancel, both workers hold new steps in {time.monotonic() - started:.2f} s")

    time.sleep(1)
    leases, started = redis.zrange("ivstack:leases", 0, -1), time.monotonic()
    kill([serve.child("worker")])
    wait_for(lambda: not any(redis.zscore("ivstack:leases", lease) for lease in leases))
    print(f"a killed worker's fits are requeued in {time.monotonic() - started:.1f} s")
    api.post(f"/jobs/{following}/cancel")

    process = serve.child("redis")
    process.suspend()
    answers = [api.get("/jobs"), api.post("/jobs", json=spec)]
    process.resume()
    slowest = max(answer.elapsed.total_seconds() for answer in answers)
    print(f"a frozen Redis gives {[answer.status_code for answer in answers]} in {slowest:.2f} s")


def large_upload(serve: Serve, folder: Path) -> None:
    frame, spec = continuous(5_000_000, 16)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path := folder / "large.csv")
    print(
        f"{frame.shape[0]:,} rows of {frame.shape[1]} columns, {path.stat().st_size / 1e9:.1f} GB"
    )
    del frame

    def upload() -> str:
        with path.open("rb") as file:
            return Api.checked(Api(serve.url).post("/datasets", files={"file": file}))["id"]

    polls, started = [], time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(upload)
        while not uploading.done():
            polls.append(serve.api.get("/jobs?limit=1").raise_for_status().elapsed.total_seconds())
            time.sleep(0.05)
    print(
        f"  uploaded in {time.monotonic() - started:.0f} s; polls meanwhile: 99th percentile "
        f"{np.percentile(polls, 99) * 1000:.0f} ms, slowest {max(polls) * 1000:.0f} ms"
    )
    learners = [
        {"kind": "ridge", "degree": 2},
        {"kind": "xgboost", "rounds": 20, "learning_rate": 0.3},
    ]
    started = time.monotonic()
    job = serve.api.run(spec | {"dataset_id": uploading.result(), "learners": learners})
    print(f"  a job with {learners}: {job['verdict']}, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, Serve(Path(scratch)) as service:
        faults(service)
        large_upload(service, Path(scratch))
