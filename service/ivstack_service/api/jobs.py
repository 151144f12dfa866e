"""Routes for jobs."""

import re
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from ivstack import census
from ivstack_schemas.resources import Job, JobSummary, Page
from ivstack_schemas.spec import Spec
from ivstack_service.api.context import After, Owner, PageSize, Service, TheService
from ivstack_service.api.submission import find_data, submit
from ivstack_service.checking import SMALL
from ivstack_worker.logs import log

MAX_WAIT = 60

router = APIRouter(prefix="/jobs", tags=["jobs"])
Prefer = Annotated[
    list[str] | None,
    Header(description=f"`wait=N` holds the answer until the job ends, {MAX_WAIT} s at most."),
]


@router.post("", status_code=202)
async def create_job(
    service: TheService,
    owner: Owner,
    request: Request,
    response: Response,
    spec: Annotated[Spec, Body(examples=[census.SPEC])],
    prefer: Prefer = None,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="A retry with this key makes no new job.")
    ] = None,
) -> Job:
    """Queue a job. All that can be checked without fitting is checked now."""
    dataset, values = await run_in_threadpool(find_data, service.store, owner, spec)
    work = partial(submit, service, owner, spec, idempotency_key, dataset, values)
    id = await service.in_lane("large check" if values > SMALL else "check", request, work)
    response.headers["Location"] = f"/jobs/{id}"
    job = await run_in_threadpool(service.store.jobs.get, owner, id)
    with suppress(RedisError):  # The job is safe, so its id must reach the client.
        job = await _after_waiting(service, owner, id, prefer) if prefer else job
    return job


@router.get("")
def list_jobs(
    service: TheService, owner: Owner, limit: PageSize = 20, after: After = None
) -> Page[JobSummary]:
    """Your jobs, without their results."""
    return service.store.jobs.page(owner, limit, after)


@router.get("/{id}")
async def get_job(service: TheService, owner: Owner, id: str, prefer: Prefer = None) -> Job:
    """The job in any state, with its `result` or `error` once it has ended."""
    return await _after_waiting(service, owner, id, prefer)


@router.post("/{id}/cancel")
def cancel_job(service: TheService, owner: Owner, id: str) -> Job:
    """A job that has already ended stays as it is."""
    if service.store.jobs.is_active(owner, id):
        service.store.jobs.cancel(id)
        log.info("job canceled", job=id)
    return service.store.jobs.get(owner, id)


@router.delete("/{id}", status_code=204)
def delete_job(service: TheService, owner: Owner, id: str) -> None:
    """Cancels it if need be, and removes its result, residuals and inline data."""
    service.store.jobs.delete(service.store.jobs.get(owner, id).id)
    log.info("job deleted", job=id)


async def _after_waiting(service: Service, owner: str, id: str, prefer: list[str] | None) -> Job:
    if wait := re.search(r'\bwait\s*=\s*"?([0-9]+)', ",".join(prefer or []), re.IGNORECASE):
        await service.waiting.until_ended(owner, id, min(float(wait[1]), MAX_WAIT))
    return await run_in_threadpool(service.store.jobs.get, owner, id)
