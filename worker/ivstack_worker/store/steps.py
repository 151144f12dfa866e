"""The steps of jobs, as workers claim them: plan, then the fits, then combine."""

import secrets
import time
from typing import IO, Any, Literal

from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec
from ivstack_worker.store.blobs import Blob, fields
from ivstack_worker.store.connection import Connection, key

QUEUE = key("queue")
_ABANDONED = ProblemError(
    "worker_lost",
    "A step of this job was started 3 times, and each time its worker process died or stopped "
    "answering. It may have run out of memory: try fewer controls or smaller learners.",
    500,
)


class LeaseLostError(Exception):
    """The job has ended, or another worker has the step."""


class Lease:
    """The right to run one step and record its outcome."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, name
        self.job, self.step, _ = name.split()
        self._claimed = time.monotonic()

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._claimed, 4)

    def _act(self, action: str, *arguments: str | bytes | float) -> Any:
        answer = self._connection.run("as_holder", action, self._name, *arguments)
        if answer is None:
            raise LeaseLostError
        return answer

    def request(self) -> tuple[str, Spec]:
        """The job's owner and spec."""
        owner, spec = self._connection.redis.hmget(key("job", self.job), "owner", "spec")
        if spec is None:
            raise LeaseLostError
        return owner.decode(), Spec.model_validate_json(spec)

    def renew(self) -> None:
        self._act("renew", self._connection.settings.lease_seconds)

    def release(self) -> None:
        """Hand the step back without spending one of its attempts."""
        self._act("release")

    def write(self, kind: Literal["outputs", "residuals"], name: str, file: IO[bytes]) -> None:
        for field, value in fields(name, file):
            if isinstance(value, bytes):
                self._connection.require_room(len(value))
            self._act("write", kind, field, value)

    def output(self, name: str) -> bytes:
        try:
            return Blob(self._connection.redis, key("job", self.job, "outputs"), name).read()
        except ProblemError:
            raise ProblemError(
                "version_mismatch",
                "The workers that ran this job differ in their versions of ivstack or its "
                "libraries. Make them alike, and post the job again.",
                500,
            ) from None

    def recall(self, name: str) -> bytes:
        """An output that this owner's earlier jobs on this data set left, or nothing."""
        return self._act("recall", name)

    def remember(self, name: str, value: bytes) -> None:
        most = min(self._connection.settings.cache_bytes, self._connection.memory()[1] // 8)
        if len(value) <= most // 16:
            self._act("remember", name, value, most)

    def planned(self, steps: int) -> None:
        self._act("planned", self.seconds, steps)

    def fitted(self, run: int, reused: int) -> None:
        self._act("fitted", self.seconds, run, reused)

    def combined(self, result: Result) -> None:
        self._act("combined", self.seconds, result.verdict.status, result.model_dump_json())

    def failed(self, error: ProblemError) -> None:
        self._act("failed", error.problem().model_dump_json())


class Steps:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._run = connection, connection.run

    def claim(self) -> Lease | None:
        """The next step of the job whose turn it is."""
        name = self._run("claim", secrets.token_hex(8), self._connection.settings.lease_seconds)
        return name and Lease(self._connection, name.decode())

    def remain(self, job: str) -> bool:
        return bool(self._connection.redis.sismember(key("active"), job))

    def expire_leases(self) -> list[Lease]:
        """Offer the steps of silent workers again, or fail their jobs after three attempts."""
        names = self._run("expire_leases", _ABANDONED.problem().model_dump_json())
        return [Lease(self._connection, name.decode()) for name in names]

    def heartbeat(self, worker: str, seconds: float) -> None:
        self._run("heartbeat", worker, seconds)

    def workers(self) -> list[str]:
        """The worker processes that are running, each as host:pid."""
        return [name.decode() for name in self._run("workers")]

    def ready(self) -> int:
        return self._run("ready_steps", 0)

    def messages_wanted(self) -> int:
        """How many more messages it takes for every worker process to find a ready step."""
        return self._run("messages_wanted", QUEUE)
