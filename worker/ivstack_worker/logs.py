"""One JSON object per log line, for ivstack and its libraries alike."""

import logging
import traceback

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

log = structlog.stdlib.get_logger("ivstack")


def _without_message(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    """An exception's message may quote data, so keep only its type and where it arose."""
    info = event.pop("exc_info", None)
    error = info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["exception"] = type(error).__name__
        event["traceback"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
    return event


def configure_logs() -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        _without_message,
    ]
    structlog.configure(
        [*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            structlog.processors.JSONRenderer(), foreign_pre_chain=shared
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("ivstack").setLevel(logging.INFO)
