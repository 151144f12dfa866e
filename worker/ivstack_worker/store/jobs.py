"""Jobs, as their owners see them."""

import json
from collections.abc import Iterator
from threading import Event
from typing import Any, Literal, NamedTuple

from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import ACTIVE, Job, JobSummary, Page
from ivstack_schemas.spec import Spec
from ivstack_worker.faults import DISK_FULL
from ivstack_worker.store.blobs import Blob
from ivstack_worker.store.connection import Connection, key, new_id
from ivstack_worker.store.datasets import not_found
from ivstack_worker.store.room import Room, refuse

Source = Literal["bundled", "uploaded", "inline"]
_PROGRESS = ("done", "total", "fits_run", "fits_reused")
_PLAIN = ("id", "status", "verdict", "filename", "created_at", "started_at", "finished_at")
NO_WORKER = "No worker is running. Start one with `ivstack worker`, and this job will go on."


class Size(NamedTuple):
    """A job's bytes in Redis, at most."""

    needs: int
    """While it runs."""
    keeps: int
    """For good."""


class Jobs:
    def __init__(self, connection: Connection, room: Room) -> None:
        self._connection, self._redis, self._room = connection, connection.redis, room

    def submit(
        self,
        owner: str,
        spec: Spec,
        source: Source,
        size: Size,
        idempotency: str,
        digest: str,
        filename: str,
        preset: str | None,
    ) -> str | None:
        """The new job's id, or None if `idempotency` has been used. `digest` names the request."""
        id, dataset, settings = new_id("job"), str(spec.dataset_id), self._connection.settings
        room, most = self._room, settings.max_queued_jobs
        room.require_disk(size.keeps + size.needs // 2)
        request = id, owner, dataset, source, spec.model_dump_json(), idempotency, digest
        sizes = (
            filename,
            json.dumps(preset),
            most,
            size.needs,
            size.keeps,
            int(settings.cache_bytes),
            *room.limits,
        )
        answer = self._connection.run("submit", *request, *sizes)
        if answer == [b"gone"]:
            raise not_found(dataset, 422)
        if answer == [b"full"]:
            advice = "Wait for some to end, or cancel them."
            settings.check("max_queued_jobs", most + 1, "queued jobs", advice, 429)
        refuse(answer)
        return None if answer else id

    def repeated(self, owner: str, idempotency: str) -> tuple[str, str] | None:
        """The job that was posted with this idempotency key, if any, and its request's digest."""
        id = self._redis.hget(key("owner", owner, "idempotency"), idempotency)
        digest = id and self._redis.hget(key("job", id.decode()), "digest")
        return digest and (id.decode(), digest.decode())

    def _read(self, owner: str, id: str, *names: str) -> dict[str, Any] | None:
        if not id.isidentifier():
            return None
        holder, *values = self._redis.hmget(key("job", id), "owner", *names)
        if holder != owner.encode():
            return None
        return {
            name: None if value is None else value.decode()
            for name, value in zip(names, values, strict=True)
        }

    def _describe(self, owner: str, id: str, *extra: str) -> dict[str, Any] | None:
        documents = ("spec", "error", "effects", "preset", *extra)
        record = self._read(owner, id, *_PLAIN, *_PROGRESS, *documents)
        if record is None:
            return None
        return (
            record
            | {name: json.loads(record[name] or "null") for name in documents}
            | {"progress": {name: record[name] for name in _PROGRESS}}
            | {"notice": self._notice() if record["status"] in ACTIVE else None}
        )

    def _notice(self) -> str | None:
        if self._redis.exists(key("disk_full")):
            return DISK_FULL
        return None if self._connection.run("workers") else NO_WORKER

    def get(self, owner: str, id: str) -> Job:
        if record := self._describe(owner, id, "result"):
            return Job.model_validate(record)
        raise ProblemError(
            "not_found", f"There is no job '{id[:100]}'. GET /jobs lists yours.", 404
        )

    def is_active(self, owner: str, id: str) -> bool:
        record = self._read(owner, id, "status")
        return record is not None and record["status"] in ACTIVE

    def endings(self, stop: Event) -> Iterator[str]:
        """The id of each job that ends from now until `stop` is set."""
        with self._redis.pubsub(ignore_subscribe_messages=True) as channel:
            channel.subscribe(key("endings"))
            while not stop.is_set():
                if (message := channel.get_message(timeout=0.5)) and not stop.is_set():
                    yield message["data"].decode()

    def page(self, owner: str, limit: int, after: str | None) -> Page[JobSummary]:
        ids, has_more = self._connection.page(owner, "jobs", limit, after)
        records = [record for id in ids if (record := self._describe(owner, id))]
        return Page[JobSummary].model_validate({"data": records, "has_more": has_more})

    def residuals(self, id: str) -> Blob:
        return Blob(self._redis, key("job", id, "residuals"), "parquet")

    def cancel(self, id: str) -> None:
        self._connection.run("cancel", id)

    def delete(self, id: str) -> None:
        """Cancels it if need be. Its inline data go with it."""
        if job := self._connection.run("delete_job", id):
            raise ProblemError(
                "in_use",
                f"Job '{job.decode()}' needs this job's inline data. Wait for it, or cancel it.",
                409,
            )

    def ended_before(self, seconds: float) -> list[str]:
        return self._connection.older_than("ended", seconds)

    def statistics(self) -> dict[str, float]:
        """Ended jobs by status, their total `seconds` and `le:N` buckets, and `active` jobs."""
        stored = self._redis.hgetall(key("stats"))
        counts = {name.decode(): float(value) for name, value in stored.items()}
        return counts | {"active": self._redis.scard(key("active"))}
