"""Formats whose columns carry their own types."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pyreadstat

from ivstack_schemas.problem import ProblemError
from ivstack_service.readers.source import Source


def read_parquet(source: Source) -> pd.DataFrame:
    file = pq.ParquetFile(source.path)
    source.limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    source.limits.check_decompressed(sum(group.total_byte_size for group in groups))
    return _from_arrow(file.read())


def read_feather(source: Source) -> pd.DataFrame:
    return _from_arrow(pyarrow.feather.read_table(source.path))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    for field in table.schema:
        if pa.types.is_nested(field.type):
            raise ProblemError(
                "bad_value", f"Column '{field.name}' holds lists or records. Flatten or drop it."
            )
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    return frame.drop(columns="__index_level_0__", errors="ignore")


def _read_statistical(read: Callable[..., Any], source: Source) -> pd.DataFrame:
    """Value labels are not applied, and the file's special missing codes become missing."""
    _, description = read(source.path, metadataonly=True)
    source.limits.check_shape(description.number_rows or 0, description.number_columns)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*duplicate")  # It would rename the column.
        return read(source.path, disable_datetime_conversion=True)[0]


read_stata = partial(_read_statistical, pyreadstat.read_dta)
read_spss = partial(_read_statistical, pyreadstat.read_sav)
read_sas = partial(_read_statistical, pyreadstat.read_sas7bdat)


def read_sas_transport(source: Source) -> pd.DataFrame:
    if source.path.stat().st_size % 80:  # The format states no row count to check.
        raise ValueError("a transport file is made of whole 80-byte records")
    return _read_statistical(pyreadstat.read_xport, source)
