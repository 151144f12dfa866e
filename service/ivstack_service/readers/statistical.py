"""Stata, SPSS and SAS. Their special missing codes become missing."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import pyreadstat

from ivstack.data.table import Column
from ivstack.data.tidying import with_value_labels
from ivstack_schemas.resources import ColumnFacts
from ivstack_service.readers.source import Found, Upload, text

Calendar = Mapping[str, tuple[int, int]]
"""For each kind of display format: its units in a day, and the days from its origin to 1970."""

_STATA: Calendar = {r"%-?t?d.*": (1, 3653), r"%-?t[cC].*": (86_400_000, 3653)}
_SPSS: Calendar = {r"([AEJS]?DATE|DATETIME|YMDHMS)[\d.]*": (86_400, 141_428)}
_SAS: Calendar = {
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(WEEK|WORD)DAT[EX]|([EB]|IS)8601DA)[\d.]*": (1, 3653),
    r"(DATETIME|DATEAMPM|([EB]|IS)8601DT)[\d.]*": (86_400, 3653),
}


def _read(read: Callable[..., Any], calendar: Calendar, source: Upload) -> Found:
    # Latin-1 hands over every byte as it is, so that a stray one cannot spoil the file.
    read = partial(read, source.path, encoding="latin1")
    _, about = read(metadataonly=True)
    source.limits.check_shape(about.number_rows or 0, about.number_columns)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*duplicate")  # It would rename the column.
        frame, about = read(disable_datetime_conversion=True)
    return Found([_column(values, about, calendar) for _, values in frame.items()])


def _column(values: pd.Series, about: Any, calendar: Calendar) -> Column:
    name = values.name
    facts = ColumnFacts(label=_decoded(about.column_names_to_labels.get(name) or "") or None)
    values = values.rename(_decoded(str(name)))
    if pd.api.types.infer_dtype(values) == "string":
        return Column(
            values.map({each: _decoded(each) for each in values.dropna().unique()}), facts
        )
    values = pd.to_numeric(values)
    for pattern, (units, origin) in calendar.items():
        if re.fullmatch(pattern, about.original_variable_types.get(name) or ""):
            return Column(values / units - origin, facts.model_copy(update={"type": "date"}))
    labels = about.variable_value_labels.get(name, {})
    return with_value_labels(Column(values, facts), {v: _decoded(w) for v, w in labels.items()})


def _decoded(latin: str) -> str:
    return text(latin.encode("latin1", "replace"))


read_stata = partial(_read, pyreadstat.read_dta, _STATA)
read_spss = partial(_read, pyreadstat.read_sav, _SPSS)
read_sas = partial(_read, pyreadstat.read_sas7bdat, _SAS)


def read_sas_transport(source: Upload) -> Found:
    if source.path.stat().st_size % 80:  # The format states no row count to check.
        raise ValueError("a transport file is made of whole 80-byte records")
    return _read(pyreadstat.read_xport, _SAS, source)
