"""300 jobs from 20 clients, undisturbed and then while processes are killed at random.

python -m benchmarks.soak [JOBS]. Exits with 1 if a job is lost, stuck or changed, if Redis keeps
more than it should, or if polling is slow.
"""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.harness import Api, Serve, wait_for
from benchmarks.workloads import continuous

CLIENTS, STUCK_SECONDS = 20, 300
LEARNERS = [{"kind": "ridge", "degree": 2}, {"kind": "xgboost", "rounds": 40, "learning_rate": 0.2}]
BOOKKEEPING = ("format", "clock", "stats", "workers", "cached_bytes", "queue")


def run_jobs(url: str, jobs: int) -> tuple[str, list[dict[str, Any]], list[float]]:
    """The data set, each job as it ended, and the seconds that each poll took."""
    frame, spec = continuous(2000, 5)
    dataset, polls = Api(url).upload(frame), []

    def client(numbers: range) -> list[dict[str, Any]]:
        return [one_job(api, number) for api in [Api(url)] for number in numbers]

    def one_job(api: Api, number: int) -> dict[str, Any]:
        body = spec | {"dataset_id": dataset, "learners": LEARNERS, "seed": number}
        job, deadline = {"status": "lost"}, time.monotonic() + STUCK_SECONDS
        while not job.get("finished_at") and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if "id" in job:
                    response = api.get(f"/jobs/{job['id']}")
                    polls.append(response.elapsed.total_seconds())
                else:
                    retry = {"Idempotency-Key": f"{dataset}-{number}"}
                    response = api.post("/jobs", json=body, headers=retry)
                job = job if response.status_code == 503 else api.checked(response)
            time.sleep(0.2)
        return job

    with ThreadPoolExecutor(CLIENTS) as pool:
        batches = pool.map(client, [range(at, jobs, CLIENTS) for at in range(CLIENTS)])
        return dataset, [job for batch in batches for job in batch], polls


def kill_at_random(serve: Serve, stop: Event) -> Counter[str]:
    dice, kills = random.Random(0), Counter[str]()
    while not stop.wait(dice.uniform(3, 9)):
        victim = dice.choice(["pool process", "worker", "redis"])
        with suppress(psutil.NoSuchProcess, IndexError):
            process = serve.child("redis" if victim == "redis" else "worker")
            (dice.choice(process.children()) if victim == "pool process" else process).kill()
            kills[victim] += 1
    return kills


def soak(serve: Serve, jobs: int) -> bool:
    first, expected, polls = run_jobs(serve.url, jobs)
    middle, high = np.percentile(polls, [50, 99]) * 1000
    print(f"undisturbed: {len(polls)} polls, median {middle:.1f} ms, 99th percentile {high:.1f} ms")
    stop, started = Event(), time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        killer = pool.submit(kill_at_random, serve, stop)
        try:
            second, found, _ = run_jobs(serve.url, jobs)
        finally:
            stop.set()
    wait_for(lambda: serve.api.get("/readyz").is_success)
    statuses = Counter(job["status"] for job in expected + found)
    changed = sum(a.get("result") != b.get("result") for a, b in zip(expected, found, strict=True))
    listed = len(serve.api.get("/jobs", params={"limit": 1000}).json()["data"])
    print(f"disturbed: {time.monotonic() - started:.0f} s, kills {dict(killer.result())}")
    print(f"both passes: {dict(statuses)}, {listed} jobs stored, {changed} results changed")

    redis = serve.redis()
    leftovers = redis.keys("ivstack:job:*:*")
    for job in expected + found:
        serve.api.delete(f"/jobs/{job.get('id')}")
    for dataset in (first, second):
        serve.api.delete(f"/datasets/{dataset}")
    keys = [key for key in redis.keys("*") if not key.decode().endswith(BOOKKEEPING)]
    size = sum(redis.memory_usage(key) or 0 for key in redis.keys("*"))
    print(f"keys of ended jobs' steps: {leftovers}")
    print(f"after deleting jobs and data: {size:,} bytes in keys; beyond bookkeeping: {keys}")
    complete = statuses == {"succeeded": 2 * jobs} and listed == min(2 * jobs, 1000)
    return complete and not (changed or leftovers or keys) and high < 50


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Serve(Path(folder)) as service:
        sys.exit(0 if soak(service, int(sys.argv[1]) if sys.argv[1:] else 300) else 1)
