"""Every error as an RFC 9457 problem."""

from pathlib import Path
from typing import Any

import redis
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ivstack_schemas.problem import Code, Problem, ProblemError
from ivstack_schemas.validation import refusal
from ivstack_worker import faults

MEDIA_TYPE = "application/problem+json"
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "A problem, with what to do about it.",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for status in ("4XX", "5XX")
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "2"},
}


def problem_response(error: Exception, data_dir: Path | None = None) -> JSONResponse:
    problem = _as_problem(error, data_dir).problem()
    headers = getattr(error, "headers", None) or _HEADERS.get(problem.status)
    return JSONResponse(problem.model_dump(), problem.status, headers, MEDIA_TYPE)


def _as_problem(error: Exception, data_dir: Path | None) -> ProblemError:
    match error:
        case ProblemError():
            return error
        case RequestValidationError():
            return refusal(error.errors())
        case HTTPException(__cause__=ProblemError() as cause):  # Raised while reading the body.
            return cause
        case _ if faults.is_disk_full(error):
            return faults.disk_full()
        case HTTPException():
            code: Code = "not_found" if error.status_code == 404 else "invalid_request"
            return ProblemError(
                code, f"{error.detail}. /docs describes the API.", error.status_code
            )
        case redis.RedisError():
            return faults.explain(error, data_dir)
    return ProblemError("internal", "An unexpected error, which the service's log records.", 500)


def handle_errors(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        return problem_response(error, app.state.service.store.settings.data_dir)

    for kind in (ProblemError, RequestValidationError, HTTPException, redis.RedisError, Exception):
        app.add_exception_handler(kind, handle)
