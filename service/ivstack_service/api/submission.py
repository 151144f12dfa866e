"""A posted spec checked against its data, and queued."""

import hashlib
import io
import json

import pandas as pd

from ivstack import census
from ivstack.data import parquet
from ivstack.data.table import Column, Table
from ivstack.data.tidying import Markers, tidy_table
from ivstack.design import prepare
from ivstack.design.limits import fold_fits
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import Spec
from ivstack_service.api.context import Service
from ivstack_worker.dispatch import wake_workers
from ivstack_worker.logs import log
from ivstack_worker.store import Store
from ivstack_worker.store.datasets import not_found
from ivstack_worker.store.jobs import Source


def submit(service: Service, owner: str, spec: Spec, idempotency_key: str | None) -> str:
    """The id of the new job, or of the one that this key has already made."""
    store = service.store
    retry = _sha256(idempotency_key) if idempotency_key else ""
    request = _sha256(spec.model_dump()) if retry else ""
    earlier = store.jobs.repeated(owner, retry)
    if earlier and earlier[1] == request:
        return earlier[0]
    if spec.data is None:
        source: Source = "bundled" if spec.dataset_id == census.ID else "uploaded"
        resolved = _on_stored_data(store, owner, spec)
    else:
        source, resolved = "inline", _on_inline_data(store, owner, spec)
    if earlier and not _is_same_job(store, owner, store.jobs.get(owner, earlier[0]).spec, resolved):
        raise ProblemError(
            "idempotency_conflict", "This 'Idempotency-Key' came with another spec. Use a new key."
        )
    id = store.jobs.submit(owner, resolved, source, retry, request)
    if id is None:  # The key has been used, perhaps by a concurrent retry.
        return earlier[0] if earlier else submit(service, owner, spec, idempotency_key)
    wake_workers(store, service.celery)
    log.info("job accepted", job=id)
    return id


def _is_same_job(store: Store, owner: str, first: Spec, second: Spec) -> bool:
    """Requests that differ, as they do when a release adds a field, may still mean the same."""
    data = [store.datasets.find(owner, str(spec.dataset_id)) for spec in (first, second)]
    contents = {each and (each.id if each.filename else each.sha256) for each in data}
    return len(contents) == 1 and first == second.model_copy(
        update={"dataset_id": first.dataset_id}
    )


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _on_stored_data(store: Store, owner: str, spec: Spec) -> Spec:
    if spec.dataset_id is None:
        raise ProblemError(
            "invalid_request", "Give the data: a 'dataset_id' such as 'census80', or inline 'data'."
        )
    dataset = store.datasets.find(owner, spec.dataset_id)
    if dataset is None:
        raise not_found(spec.dataset_id, 422)
    return _checked(store, store.datasets.table(dataset), spec)


def _on_inline_data(store: Store, owner: str, spec: Spec) -> Spec:
    frame = pd.DataFrame(spec.data, dtype=object)
    store.settings.check_shape(*frame.shape)
    columns = tidy_table([Column(values) for _, values in frame.items()], Markers())
    sha256, spec = _sha256(spec.data), _checked(store, Table.of(columns), spec)
    parquet.write(columns, file := io.BytesIO())
    summaries = [column.summary() for column in columns.values()]
    dataset = store.datasets.stage(
        owner, file, inline=True, filename="", sha256=sha256, rows=len(frame), columns=summaries
    )
    return spec.model_copy(update={"dataset_id": dataset.id, "data": None})


def _checked(store: Store, table: Table, spec: Spec) -> Spec:
    design = prepare(table, spec, store.settings)
    sample, spec = design.sample, design.spec
    # Room for a prediction of every row by every fit; repeated rows need less.
    store.connection.require_room(8 * sample.size * spec.repetitions * len(fold_fits(sample, spec)))
    return spec
