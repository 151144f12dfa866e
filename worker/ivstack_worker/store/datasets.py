"""Data sets: each a description and a Parquet file."""

import hashlib
import io
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import IO, Any

from ivstack import census
from ivstack.data import parquet
from ivstack.data.table import Column, Table
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.resources import RULES, Dataset, Page
from ivstack_worker.store.blobs import CHUNK, Blob, fields
from ivstack_worker.store.connection import Connection, key, new_id
from ivstack_worker.store.room import Room, refuse


@cache
def bundled() -> tuple[Dataset, Table]:
    frame = census.census80()
    columns = {name: Column(values) for name, values in frame.items()}
    dataset = Dataset(
        id=census.ID,
        filename=census.PATH.name,
        sha256=hashlib.sha256(census.PATH.read_bytes()).hexdigest(),
        created_at=None,
        rows=len(frame),
        columns=[column.summary() for column in columns.values()],
    )
    return dataset, Table.of(columns)


def not_found(id: str, status: int = 404) -> ProblemError:
    return ProblemError(
        "unknown_dataset",
        f"There is no data set '{id[:100]}' ('dataset_id'). Upload one to /datasets, or use "
        f"'{census.ID}'.",
        status,
    )


class Datasets:
    def __init__(self, connection: Connection, room: Room) -> None:
        self._connection, self._redis, self._room = connection, connection.redis, room

    def stage(
        self, owner: str, table: IO[bytes], inline: bool = False, **description: Any
    ) -> Dataset:
        """Store a data set that expires soon, unless it is published or a job adopts it."""
        self._room.require(owner, size := table.seek(0, io.SEEK_END))
        table.seek(0)
        dataset = Dataset(
            id=new_id("data"), created_at=datetime.now(UTC), rules=RULES, **description
        )
        for at, field in enumerate(fields("parquet", table)):
            left = max(size - at * CHUNK, 0)
            refuse(
                self._connection.run("stage", dataset.id, *field, left, size, *self._room.limits)
            )
        values = {"owner": owner, "description": dataset.model_dump_json()}
        values |= {"scope": dataset.sha256} if inline else {}
        self._connection.run("describe", dataset.id, *chain(*values.items()))
        return dataset

    def publish(self, owner: str, id: str) -> None:
        refuse(self._connection.run("list_dataset", id, owner, *self._room.limits))

    def find(self, owner: str, id: str) -> Dataset | None:
        if id == census.ID:
            return bundled()[0]
        if not id.isidentifier():
            return None
        holder, description = self._redis.hmget(key("dataset", id), "owner", "description")
        return Dataset.model_validate_json(description) if holder == owner.encode() else None

    def get(self, owner: str, id: str) -> Dataset:
        if dataset := self.find(owner, id):
            return dataset
        raise not_found(id)

    def page(self, owner: str, limit: int, after: str | None) -> Page[Dataset]:
        ids, has_more = self._connection.page(owner, "datasets", limit, after)
        found = [dataset for id in ids if (dataset := self.find(owner, id))]
        return Page[Dataset](data=found, has_more=has_more)

    def table(self, dataset: Dataset) -> Table:
        if dataset.id == census.ID:
            return bundled()[1]
        summaries = {column.name: column for column in dataset.columns}

        def read(names: list[str]) -> dict[str, Column]:
            blob = Blob(self._redis, key("dataset", dataset.id, "file"), "parquet")
            return parquet.read(blob, [summaries[name] for name in names])

        return Table(list(summaries), read)

    def delete(self, id: str) -> None:
        if id == census.ID:
            raise ProblemError(
                "forbidden", f"'{id}' is bundled with ivstack and cannot be deleted.", 403
            )
        if job := self._connection.run("delete_dataset", id):
            raise ProblemError(
                "in_use",
                f"Job '{job.decode()}' needs this data set. Wait for it, or cancel it.",
                409,
            )

    def older_than(self, seconds: float) -> list[str]:
        return self._connection.older_than("uploaded", seconds)
