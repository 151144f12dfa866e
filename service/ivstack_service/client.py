"""A job run on a service, for the command line."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from ivstack_schemas.problem import Problem, ProblemError
from ivstack_schemas.resources import ACTIVE, RULES, Dataset, Job, Reading
from ivstack_schemas.spec import Spec

_PATIENTLY = Retrying(
    retry=retry_if_exception(lambda error: getattr(error, "status", 0) >= 500),
    stop=stop_after_delay(60),
    wait=wait_fixed(1),
    reraise=True,
)
"""Waits out a restart of the service or of its Redis."""


class Client:
    def __init__(self, url: str, key: str | None) -> None:
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(900, connect=5),
            trust_env=httpx.URL(url).host not in ("localhost", "127.0.0.1", "::1"),  # No proxy.
        )

    def upload(self, path: Path, reading: Reading) -> Dataset:
        """An earlier upload of the same file is used again, and with it its cached fits."""
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            same = {"sha256": sha256, "rules": RULES, **dict(reading)}
            for earlier in self._call("GET", "/datasets?limit=100").json()["data"]:
                if all(earlier.get(field) == value for field, value in same.items()):
                    return Dataset(**earlier)
            files, form = {"file": (path.name, file)}, reading.model_dump(exclude_none=True)
            return Dataset(**self._call("POST", "/datasets", files=files, data=form).json())

    def run(self, spec: Spec, progress: Callable[[Job], object]) -> Job:
        """The ended job. Ctrl-C cancels it."""
        job = Job(**self._call("POST", "/jobs", json=spec.model_dump()).json())
        try:
            while job.status in ACTIVE:
                progress(job)
                answer = _PATIENTLY(
                    self._call, "GET", f"/jobs/{job.id}", headers={"Prefer": "wait=1"}
                )
                job = Job(**answer.json())
        except KeyboardInterrupt:
            self._call("POST", f"/jobs/{job.id}/cancel")
            raise
        return job

    def residuals(self, job: Job) -> bytes:
        return self._call("GET", f"/jobs/{job.id}/residuals").content

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            answer = self._http.request(method, path, **options)
        except httpx.TransportError as cause:
            detail = f"Cannot reach {self._http.base_url}: {cause}."
            raise ProblemError("unavailable", detail, 503) from None
        if answer.is_success:
            return answer
        if answer.headers.get("content-type") == "application/problem+json":
            raise ProblemError.of(Problem(**answer.json()))
        raise ProblemError("unavailable", f"HTTP {answer.status_code}.", 502)
