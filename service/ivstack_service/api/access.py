"""Who may call, and how much they may send. Decided before any of the body is read."""

import hashlib
import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ivstack_schemas.problem import ProblemError
from ivstack_service.api.errors import problem_response
from ivstack_worker.settings import Settings

_PUBLIC = re.compile(r"/(healthz|readyz|openapi\.json|docs|docs/static/[\w.-]+|page/[\w./]+|)")
_KEYLESS_OWNER = "local"


def _owner_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._owners = {_owner_of(key) for key in settings.api_keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, received = Headers(scope=scope), 0
        limit = "max_upload_bytes" if scope["path"] == "/datasets" else "max_spec_bytes"

        def check_size(size: int) -> None:
            advice = "Send data as a compressed or Parquet file to /datasets."
            self._settings.check(limit, size, "bytes in the request", advice, 413)

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check_size(received)
            return message

        try:
            if not self._owners:
                self._refuse_web_pages(headers)
            if not _PUBLIC.fullmatch(scope["path"]):
                scope.setdefault("state", {})["owner"] = self._identify(headers)
            check_size(int(headers.get("content-length", 0)))
        except ProblemError as error:
            return await problem_response(error)(scope, receive, send)
        return await self._app(scope, receive_within_limit, send)

    def _identify(self, headers: Headers) -> str:
        if not self._owners:
            return _KEYLESS_OWNER
        scheme, _, key = headers.get("authorization", "").partition(" ")
        # Comparing digests tells nothing about a key through timing.
        if scheme.lower() != "bearer" or (owner := _owner_of(key.strip())) not in self._owners:
            raise ProblemError(
                "unauthorized", "Send a valid API key, as 'Authorization: Bearer KEY'.", 401
            )
        return owner

    def _refuse_web_pages(self, headers: Headers) -> None:
        """A page on another site betrays itself by `Origin`, or, if it has pointed its own name
        at this machine, by `Host`."""
        host = headers.get("host", "").lower()
        if not self._is_ours(re.sub(r":\d+$", "", host).strip("[]")):
            raise ProblemError(
                "forbidden",
                "This 'Host' is not allowed. List it in IVSTACK_ALLOWED_HOSTS, or use API keys.",
                403,
            )
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            raise ProblemError("forbidden", "Requests from another 'Origin' are not allowed.", 403)

    def _is_ours(self, name: str) -> bool:
        try:
            return ip_address(name).is_loopback or self._settings.allow_open or self._listed(name)
        except ValueError:
            return name == "localhost" or self._listed(name)

    def _listed(self, name: str) -> bool:
        return name in map(str.lower, self._settings.allowed_hosts)
