"""Requests that take real work wait in a lane for their kind, which no one key can fill."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, TypeVar

import anyio
from fastapi import Request

from ivstack_schemas.problem import ProblemError

Value = TypeVar("Value")
Lane = Literal["small upload", "upload", "check", "large check", "report", "table"]
Work = Callable[[Callable[[], None]], Value]
"""It is given a function that raises once the client has hung up."""

WIDTHS: dict[Lane, int] = {"upload": 4, "check": 4}
"""Other lanes take two at once. One key gets half of a lane."""


class Lanes:
    def __init__(self) -> None:
        self._places: dict[Lane, dict[str | None, asyncio.Semaphore]] = defaultdict(dict)

    async def run(self, lane: Lane, request: Request, work: Work[Value]) -> Value:
        def place(owner: str | None, count: int) -> asyncio.Semaphore:
            return self._places[lane].setdefault(owner, asyncio.Semaphore(count))

        def require_wanted() -> None:
            if gone.done():
                raise ProblemError("invalid_request", "The client hung up.", 400)

        gone, width = asyncio.create_task(_hang_up(request)), WIDTHS.get(lane, 2)
        try:
            async with place(request.state.owner, width // 2), place(None, width):
                require_wanted()
                return await anyio.to_thread.run_sync(work, require_wanted)
        finally:
            gone.cancel()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
