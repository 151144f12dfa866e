"""R data frames, as `saveRDS` writes them. They are parsed, never evaluated."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import rdata

from ivstack.data.naming import repeated
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_service.readers.source import Source


def read(source: Source) -> pd.DataFrame:
    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _data_frame,
        "haven_labelled_spss": _without_missing_codes,
    }
    with warnings.catch_warnings(action="ignore"):  # A tibble is read as the data frame it is.
        parsed = rdata.parser.parse_file(source.path, extension=".rds")
        found = rdata.conversion.convert(parsed, constructors, default_encoding="utf-8")
    if not isinstance(found, pd.DataFrame):
        raise ProblemError(
            "unreadable_file", "The .rds file does not hold a data frame. Save one with saveRDS()."
        )
    return found


def _data_frame(columns: Any, attributes: Any) -> pd.DataFrame:
    if twice := repeated(attributes["names"]):  # The converter would keep the last of each.
        raise ProblemError(
            "duplicate_column",
            f"Duplicate column name {quoted(twice[:5])}. Give each its own name.",
        )
    for name, column in columns.items():
        if isinstance(column, list | dict) or column.size != len(column):
            raise ProblemError(
                "bad_value", f"Column '{name}' holds lists or a matrix. Flatten or drop it."
            )
        if column.ndim == 2:  # As scale() leaves it.
            columns[name] = np.ravel(column)
    return rdata.conversion.dataframe_constructor(columns, attributes)


def _without_missing_codes(column: Any, attributes: Any) -> Any:
    """A column that haven read from SPSS, with that file's own codes for missing."""
    values = pd.Series(column)
    missing = values.isin(attributes.get("na_values", []))
    if "na_range" in attributes:
        missing |= values.between(*attributes["na_range"])
    return values.mask(missing).to_numpy()
