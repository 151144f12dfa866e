"""IVSTACK_REDIS_URL, read once for our own client and for Celery's."""

from typing import Any
from urllib.parse import quote

from redis import ConnectionPool, RedisError, SSLConnection
from redis.connection import parse_url

from ivstack_schemas.problem import ProblemError
from ivstack_worker.settings import Settings

_CELERYS_TOO = ("health_check_interval", "socket_keepalive", "client_name")


def options(settings: Settings) -> dict[str, Any]:
    if not settings.redis_url:
        raise ProblemError(
            "bad_setting", "Set IVSTACK_REDIS_URL to the Redis that the service uses."
        )
    try:
        pool = ConnectionPool.from_url(settings.redis_url)
        pool.make_connection()
        found: dict[str, Any] = parse_url(settings.redis_url)  # type: ignore[no-untyped-call]
        if pool.connection_class is SSLConnection:
            found = {"ssl_cert_reqs": "required", "ssl_check_hostname": True} | found
    except (TypeError, ValueError, RedisError) as error:
        reason = "its port is no number" if "Port" in str(error) else error  # It may be a password.
        raise ProblemError("bad_setting", f"IVSTACK_REDIS_URL cannot be used: {reason}.") from None
    return found | {"decode_responses": False}


def for_celery(settings: Settings) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Its broker's URL, the options of its transport, and those of TLS."""
    found = options(settings)
    login = "".join(
        [quote(found.get("username", ""), ""), ":", quote(found.get("password", ""), ""), "@"]
    ).removeprefix(":@")
    host, db = found.get("host", "localhost"), found.get("db", 0)
    url = f"redis://{login}{f'[{host}]' if ':' in host else host}:{found.get('port', 6379)}/{db}"
    if "path" in found:
        url = f"redis+socket://{login}{quote(found['path'])}?virtual_host={db}"
    transport = {name: value for name, value in found.items() if name in _CELERYS_TOO}
    return url, transport, {name: value for name, value in found.items() if name.startswith("ssl_")}
