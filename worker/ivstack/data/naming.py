"""Names: finding one among the columns, and keeping them apart."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import count

from ivstack_schemas.problem import ProblemError, did_you_mean, quoted

Matcher = Callable[[str, Iterable[str]], list[str]]
"""It takes a field of the spec and the names in it, and gives the data's columns."""


def matcher(columns: Sequence[str], where: str) -> Matcher:
    """Finds a name as written, or else despite case and padding when one column fits."""
    loosely: dict[str, list[str]] = {}
    for name in columns:
        loosely.setdefault(name.strip().casefold(), []).append(name)

    def match(field: str, name: str) -> str:
        fitting = loosely.get(name.strip().casefold(), [])
        subject = f"Column '{name}' in '{field}'" if field else f"Column '{name}'"
        top = field.partition(".")[0] or None
        if name in fitting:
            return name
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise ProblemError(
                "ambiguous_column", f"{subject} could be any of {quoted(fitting)}.", field=top
            )
        hint = did_you_mean(name, columns) or f" Choose among: {quoted(columns[:20]) or 'none'}."
        raise ProblemError("unknown_column", f"{subject} is not {where}.{hint}", field=top)

    return lambda field, names: [match(field, name) for name in names]


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of name_2, name_3, ... that is free."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
