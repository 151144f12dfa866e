"""Stata, SPSS and SAS. Their special missing codes become missing."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import pyreadstat

from ivstack.data.table import Column
from ivstack.data.tidying import DURATION, with_value_labels
from ivstack_schemas.resources import ColumnFacts
from ivstack_service.readers.source import Found, Upload, text

Calendar = Mapping[str, tuple[int, int | None]]
"""For each kind of display format: its units in a day, and the days from its origin to 1970. A
duration has no origin."""

_STATA: Calendar = {r"%-?t?d.*": (1, 3653), r"%-?t[cC].*": (86_400_000, 3653)}
_SPSS: Calendar = {
    r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*": (86_400, 141_428),
    r"[DM]?TIME[\d.]*": (86_400, None),
}
_SAS: Calendar = {
    r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM[A-Z]*|EURDFDT|([EB]|IS)8601(D[TNXZ]|LX))[\d.]*": (
        86_400,
        3653,
    ),
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|([EB]|IS)8601DA"
    r"|MONYY|YYMON|YEAR|QTRR?|MONTH|DAY|(MON|DOW)NAME|WEEK(DAY|[UVW])|JUL(IAN|DAY)|NLDATE[A-Z]*"
    r"|EURDF[A-Z]+)[\d.]*": (1, 3653),
    r"(TIME|TIMEAMPM|HHMM|HOUR|MMSS|NLTIM[A-Z]+|([EB]|IS)8601(T[MXZ]|LZ))[\d.]*": (86_400, None),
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
            kind = {"coding": DURATION} if origin is None else {"type": "date"}
            return Column(values / units - (origin or 0), facts.model_copy(update=kind))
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
