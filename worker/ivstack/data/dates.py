"""Dates, as days since 1970."""

import pandas as pd

_TIME = r"(?:[ T]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)?"
_ZONE = r"(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?"
_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(_NAMES)})[A-Za-z]*\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_SPELLINGS = {
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}": [("year", "month", "day")],
    r"\d{1,2}\.\d{1,2}\.\d{4}|\d\d\.\d\d\.\d\d": [("day", "month", "year")],
    rf"\d{{1,2}}[-/]\d{{1,2}}[-/]{_YEAR}": [("day", "month", "year"), ("month", "day", "year")],
    rf"\d{{1,2}}[-. ]*{_MONTH}[-, ]*{_YEAR}": [("day", "month", "year")],
    rf"{_MONTH} \d{{1,2}},? \d{{4}}": [("month", "day", "year")],
}
_MONTHS = {name: str(number) for number, name in enumerate(_NAMES, 1)}
DAY = pd.Timedelta(days=1)


def days(moments: pd.Series) -> pd.Series:
    """By the clock of their own time zone, so that each keeps its date."""
    if moments.dtype == object:  # Each may have another zone.
        moments = moments.map(lambda each: pd.Timestamp(each).tz_localize(None), na_action="ignore")
    moments = pd.to_datetime(moments).dt.tz_localize(None).dt.as_unit("us")
    return (moments - pd.Timestamp(0).as_unit("us")) / DAY


def iso(day: float) -> str:
    return pd.Timestamp(round(day * 86_400), unit="s").isoformat().removesuffix("T00:00:00")


def readings(labels: pd.Series) -> list[pd.Series]:
    """The days that `labels` stand for, missing where one is no date, in each way of reading them
    that fits best. None if they are not dates, and two if the day and the month could swap."""
    found = []
    for spelling, orders in _SPELLINGS.items():
        pattern = f"^({spelling})({_TIME}){_ZONE}$"
        if labels.iloc[:200].str.match(pattern).mean() >= 0.5:
            date, time = (part for _, part in labels.str.extract(pattern).items())
            parts = date.str.extract(r"(\d+|[A-Za-z]+)\W*(\d+|[A-Za-z]+)\W*(\d+)")
            found += [_days(parts.set_axis(order, axis=1), time) for order in orders]
    best = [each for each in found if each.count() == max(map(pd.Series.count, found))]
    best = [each for each in best if 2 * each.count() >= len(labels)]
    return best[:1] if best and best[0].equals(best[-1]) else best


def _days(parts: pd.DataFrame, time: pd.Series) -> pd.Series:
    century = (parts.year < "69").map({True: "20", False: "19"})
    year = parts.year.where(parts.year.str.len() == 4, century + parts.year)
    month = parts.month.str.lower().str[:3].replace(_MONTHS)
    date = pd.to_datetime(year + "-" + month + "-" + parts.day, format="%Y-%m-%d", errors="coerce")
    clock = pd.to_datetime("1970-01-01" + time, format="mixed", errors="coerce")
    return days(date) + days(clock)
