"""Errors, as exceptions and as RFC 9457 problem documents."""

from collections.abc import Iterable
from difflib import get_close_matches
from http import HTTPStatus

from pydantic import BaseModel, Field


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="What is wrong and what to do about it.")


class ProblemError(Exception):
    """A failure whose message is written for the user."""

    def __init__(self, detail: str, status: int = 422) -> None:
        super().__init__(detail)
        self.status = status

    def problem(self) -> Problem:
        detail = str(self).encode(errors="replace").decode()  # It may quote half a surrogate pair.
        return Problem(title=HTTPStatus(self.status).phrase, status=self.status, detail=detail)


def quoted(names: Iterable[object]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no choice is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""
