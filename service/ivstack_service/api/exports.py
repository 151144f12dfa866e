"""Routes that give a finished job in other forms."""

import io
from collections.abc import Iterator
from typing import Any, Literal

import pyarrow.csv
import pyarrow.parquet as pq
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from ivstack.tables import FORMATS, FormatName
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec
from ivstack_service.api.context import Owner, Service, TheService
from ivstack_service.report import report
from ivstack_worker.store.blobs import CHUNK, Blob

router = APIRouter(prefix="/jobs/{id}", tags=["exports"])
_PARQUET = "application/vnd.apache.parquet"
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def _gives(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def _finished(service: Service, owner: str, id: str) -> tuple[Spec, Result]:
    job = service.store.jobs.get(owner, id)
    if job.result is None:
        raise ProblemError(
            "no_result", f"This job has no result: its 'status' is '{job.status}'.", 409
        )
    return job.spec, job.result


@router.get("/report", response_class=HTMLResponse)
def get_report(service: TheService, owner: Owner, id: str) -> Response:
    """One self-contained HTML file."""
    headers = {"Content-Security-Policy": _REPORT_POLICY}
    return HTMLResponse(report(*_finished(service, owner, id)), headers=headers)


@router.get(
    "/table",
    response_class=Response,
    responses=_gives(*(table.media_type for table in FORMATS.values())),
)
def get_table(
    service: TheService, owner: Owner, id: str, format: FormatName = "markdown"
) -> Response:
    table = FORMATS[format]
    return Response(
        table.render(*_finished(service, owner, id)),
        media_type=table.media_type,
        headers={"X-Content-Type-Options": "nosniff"},
    )


@router.get("/residuals", response_class=Response, responses=_gives("text/csv", _PARQUET))
def get_residuals(
    service: TheService, owner: Owner, id: str, format: Literal["csv", "parquet"] = "csv"
) -> Response:
    """Folds and residuals in the data's row order, if the spec had `keep_residuals`."""
    if not _finished(service, owner, id)[0].keep_residuals:
        raise ProblemError(
            "no_residuals", "This job kept no residuals. Post it with 'keep_residuals': true.", 404
        )
    blob = service.store.jobs.residuals(id)
    return StreamingResponse(
        _as_csv(blob) if format == "csv" else iter(lambda: blob.read(CHUNK), b""),
        media_type="text/csv" if format == "csv" else _PARQUET,
        headers={"Content-Disposition": f'attachment; filename="residuals.{format}"'},
    )


def _as_csv(blob: Blob) -> Iterator[bytes]:
    batches = pq.ParquetFile(blob, pre_buffer=False).iter_batches(20_000, use_threads=False)
    for number, batch in enumerate(batches):
        buffer = io.BytesIO()
        pyarrow.csv.write_csv(batch, buffer, pyarrow.csv.WriteOptions(include_header=number == 0))
        yield buffer.getvalue()
