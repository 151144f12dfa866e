"""R data frames, as `saveRDS` and `save` write them. They are parsed, never evaluated.

Columns are built from the parsed vectors by position. rdata's own conversion aligns a time series
by its index, and gives up on the whole frame for one odd column.
"""

import warnings
from functools import cache
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectType, parse_file

from ivstack.data.table import Column
from ivstack.data.tidying import unusable, with_value_labels
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.resources import ColumnFacts
from ivstack_service.readers.source import Found, Upload, text

_ALTREP = {
    **DEFAULT_ALTREP_MAP,
    b"compact_intseq": DEFAULT_ALTREP_MAP[b"compact_realseq"],  # Its own cuts 9:1 short.
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}
_ATOMIC = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)


def read(source: Upload) -> Found:
    try:
        with warnings.catch_warnings(action="ignore"):
            root = parse_file(source.path, altrep_constructor_dict=_ALTREP).object
    except NotImplementedError as error:
        raise ProblemError(
            "unsupported_file",
            f"The R file holds something that cannot be read ({error}), such as raw bytes. Save "
            "the data frame alone, without such columns.",
            415,
        ) from None
    objects = _pairs(root) if root.info.type == RObjectType.LIST else {"": root}
    frames = {name: each for name, each in objects.items() if "data.frame" in _get(each, "class")}
    if len(frames) != 1:
        holds = f"several data frames, {quoted(frames)}" if frames else "no data frame"
        raise ProblemError("unreadable_file", f"The R file holds {holds}. Save one with saveRDS().")
    (frame,) = frames.values()
    numbering = _get(frame, "row.names")
    compact = len(numbering) == 2 and pd.isna(numbering[0])
    rows = int(abs(numbering[1])) if compact else len(numbering)
    named = zip(_get(frame, "names"), frame.value, strict=True)
    return Found([_column(name, vector, rows) for name, vector in named])


def _pairs(node: RObject | None) -> dict[str, RObject]:
    """A list of attributes, or of a workspace's objects."""
    found = {}
    while node is not None and node.info.type == RObjectType.LIST:
        if node.tag is not None:
            found[text((node.tag.referenced_object or node.tag).value.value)] = node.value[0]
        node = node.value[1]
    return found


def _get(vector: RObject, attribute: str) -> list[Any]:
    found = _pairs(vector.attributes).get(attribute)
    return _values(found).tolist() if found and found.info.type in _ATOMIC else []


def _values(vector: RObject) -> pd.Series:
    if vector.info.type == RObjectType.STR:
        decoded = cache(text)
        return pd.Series(
            [c.value if c.value is None else decoded(c.value) for c in vector.value], dtype=str
        )
    return pd.Series(np.ma.filled(vector.value.astype(float), np.nan))


def _column(name: str, vector: RObject, rows: int) -> Column:
    classes, label = _get(vector, "class"), " ".join(map(str, _get(vector, "label"))) or None
    if vector.info.type not in _ATOMIC or len(vector.value) != rows:
        return unusable(name, rows, label)
    values, facts = _values(vector).rename(name), ColumnFacts(label=label)
    if "factor" in classes:
        levels = pd.Series(_get(vector, "levels"), dtype=object)
        order = pd.CategoricalDtype(levels.dropna().unique())
        values = (values - 1).map(levels).astype(order)
    elif vector.info.type == RObjectType.LGL:
        values = values.astype("boolean")
    elif "integer64" in classes:
        whole = np.asarray(vector.value).view(np.int64)
        values = pd.Series(whole, dtype="Int64", name=name).mask(whole == np.iinfo(np.int64).min)
    elif "difftime" in classes:
        facts = ColumnFacts(label=label, coding=f"a duration, in {''.join(_get(vector, 'units'))}")
    elif "Date" in classes:
        return Column(values, ColumnFacts(label=label, type="date"))
    elif "POSIXct" in classes:
        return _time_stamps(values, [*_get(vector, "tzone"), ""][0], facts)
    if codes := _get(vector, "na_values"):  # As haven keeps those of an SPSS file.
        values = values.mask(values.isin(codes))
    if span := _get(vector, "na_range"):
        values = values.mask(values.between(*span))
    labels = _pairs(vector.attributes).get("labels")
    words = dict(zip(_get(vector, "labels"), _get(labels, "names"), strict=False)) if labels else {}
    return with_value_labels(Column(values, facts), words)


def _time_stamps(seconds: pd.Series, zone: str, facts: ColumnFacts) -> Column:
    moments = pd.to_datetime(seconds * 1e6, unit="us", utc=True, errors="coerce")
    if zone in available_timezones():
        return Column(moments.dt.tz_convert(zone), facts)
    assumption = "the file names no known time zone, so its dates are those of UTC"
    return Column(moments, facts.model_copy(update={"assumption": assumption}))
