"""The largest data set and job that are accepted."""

from collections.abc import Iterable
from itertools import islice
from typing import Self

from pydantic import ByteSize, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ivstack_schemas.problem import ProblemError

GIB = 2**30


class Limits(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="IVSTACK_", env_ignore_empty=True, hide_input_in_errors=True
    )

    max_upload_bytes: ByteSize = ByteSize(4 * GIB)
    max_decompressed_bytes: ByteSize = ByteSize(4 * GIB)
    max_rows: PositiveInt = 20_000_000
    max_columns: PositiveInt = 10_000
    max_linear_terms: PositiveInt = 2_000
    max_polynomial_terms: PositiveInt = 1_000
    max_instruments: PositiveInt = 250
    max_expression_steps: PositiveInt = 1_000_000_000
    max_constraint_groups: PositiveInt = 256
    max_fits: PositiveInt = 50_000
    max_job_hours: PositiveFloat = 24

    @classmethod
    def load(cls) -> Self:
        """From the environment."""
        try:
            return cls()
        except ValidationError as invalid:
            first = invalid.errors()[0]
            detail = f"IVSTACK_{str(first['loc'][0]).upper()}: {first['msg']}."
            raise ProblemError("bad_setting", detail) from None

    def check(self, limit: str, amount: float, what: str, advice: str, status: int = 422) -> None:
        """Refuse an `amount` above the field named `limit`, naming the setting that raises it."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise ProblemError(
                "limit_exceeded",
                f"Too many {what}: the limit is {allowed:,} (IVSTACK_{limit.upper()}). {advice}",
                status,
            )

    def check_shape(self, rows: int = 0, columns: int = 0) -> None:
        advice = "Upload only what the study needs."
        self.check("max_rows", rows, "rows", advice, 413)
        self.check("max_columns", columns, "columns", advice, 413)

    def check_decompressed(self, size: int) -> None:
        advice = "Upload only what the study needs."
        self.check("max_decompressed_bytes", size, "bytes after decompression", advice, 413)


NO_LIMITS = Limits.model_validate(dict.fromkeys(Limits.model_fields, 2**62))
"""For a job that has already been accepted."""


def count_up_to(items: Iterable[object], limit: int) -> int:
    """The number of items, counting no further than one past `limit`."""
    return sum(1 for _ in islice(items, limit + 1))
