"""Names that must differ from each other."""

from collections import Counter
from collections.abc import Container, Iterable
from itertools import count


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of name_2, name_3, ... that is free."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
