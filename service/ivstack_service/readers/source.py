"""What a reader is given."""

from dataclasses import dataclass
from pathlib import Path

from ivstack_schemas.limits import Limits


@dataclass(frozen=True)
class Source:
    path: Path
    limits: Limits
    sheet: str | None
