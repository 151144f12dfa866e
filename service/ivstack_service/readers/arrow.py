"""Parquet and Feather."""

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq

from ivstack.data.parquet import to_series
from ivstack.data.table import Column
from ivstack.data.tidying import unusable
from ivstack_service.readers.source import Found, Upload


def read_parquet(source: Upload) -> Found:
    file = pq.ParquetFile(source.path)
    source.limits.check_shape(file.metadata.num_rows, len(file.schema_arrow))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    source.limits.check_decompressed(sum(group.total_byte_size for group in groups))
    return _from_arrow(file.read())


def read_feather(source: Upload) -> Found:
    return _from_arrow(pyarrow.feather.read_table(source.path))


def _from_arrow(table: pa.Table) -> Found:
    """Of an index that pandas saved, the levels with names are columns."""
    saved = table.schema.pandas_metadata or {}
    # Parquet keeps a category of numbers or dates as plain ones.
    categories = [
        c.get("field_name") for c in saved.get("columns", []) if c["pandas_type"] == "categorical"
    ]
    columns = [
        _column(name, array, name in categories)
        for name, array in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    ]
    for index in saved.get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            steps = range(index["start"], index["stop"], index["step"])
            if len(steps) == len(table):
                columns.append(Column(pd.Series(steps, name=index["name"])))
    return Found(columns)


def _column(name: str, array: pa.ChunkedArray, is_category: bool) -> Column:
    if pa.types.is_nested(getattr(array.type, "storage_type", array.type)):
        return unusable(name, len(array))
    try:
        array.validate(full=True)
        values = to_series(array).rename(name)
        return Column(values.astype("category") if is_category else values)
    except (pa.ArrowException, ValueError, OverflowError):  # Such as text that is not UTF-8.
        return unusable(name, len(array))
