"""The rows of a column that hold the values which a spec names."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivstack.data import dates
from ivstack.data.columns import TRUTH, is_text, label
from ivstack.numerics.arrays import Mask
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.resources import ColumnFacts
from ivstack_schemas.spec import Value


class Finder:
    """It numbers the labels once, since a spec may ask about a column thousands of times."""

    def __init__(self, labels: pd.Series, facts: ColumnFacts) -> None:
        self._name, self._dated, self._text = labels.name, facts.type == "date", is_text(labels)
        self.codes, distinct = pd.factorize(labels)
        """They are −1 where it is missing."""
        self._code = {each: at for at, each in enumerate(distinct.tolist())}
        self._by_number = defaultdict[float, list[int]](list)
        for at, number in enumerate(pd.to_numeric(distinct, errors="coerce").tolist()):
            self._by_number[number].append(at)
        self._meant: dict[Value, Value] = {w: float(n) for n, w in facts.value_labels.items()}

    def among(self, wanted: Sequence[Value], field: str | None) -> Mask:
        """The rows with one of the values that the spec's `field`, or a test, asks for."""
        chosen = np.zeros(len(self._code) + 1, bool)
        for value in dict.fromkeys(wanted):
            found = [self._code[label(value)]] if label(value) in self._code else []
            if not found and not (self._text and isinstance(value, str) and not self._dated):
                found = self._by_number[_number(self._meant.get(label(value), value), self._dated)]
            if not found:
                asker = f"'{field}'" if field else "The test"
                hint = " Write a date as 2020-12-31." if self._dated else ""
                raise ProblemError(
                    "unknown_value",
                    f"{asker} asks for {quoted([label(value)])} in column '{self._name}', but no "
                    f"row has that value.{hint}",
                    field=field,
                )
            chosen[found] = True
        return chosen[self.codes]

    def equals(self, other: "Finder") -> Mask:
        theirs = np.array([*(other._code.get(each, -2) for each in self._code), -2])
        return theirs[self.codes] == other.codes


def _number(value: Value, dated: bool) -> float:
    if not isinstance(value, str):
        return value
    if dated:
        found = dates.readings(pd.Series([value.strip()]))
        return found[0].item() if len(found) == 1 else np.inf
    if value.strip().removeprefix("-").isdecimal():
        return int(value)
    try:
        return float(TRUTH.get(value.strip().lower(), value))
    except ValueError:
        return np.inf
