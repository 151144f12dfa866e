"""The largest data set and job that are accepted."""

from pydantic import BaseModel, ByteSize, PositiveFloat, PositiveInt

from ivstack_schemas.problem import ProblemError

GIB = 2**30


class Limits(BaseModel):
    max_upload_bytes: ByteSize = ByteSize(4 * GIB)
    max_decompressed_bytes: ByteSize = ByteSize(4 * GIB)
    max_rows: PositiveInt = 20_000_000
    max_columns: PositiveInt = 10_000
    max_linear_terms: PositiveInt = 2_000
    max_polynomial_terms: PositiveInt = 1_000
    max_instruments: PositiveInt = 250
    max_constraint_groups: PositiveInt = 256
    max_fits: PositiveInt = 50_000
    max_job_hours: PositiveFloat = 24

    def check(self, limit: str, amount: float, what: str, advice: str, status: int = 422) -> None:
        """Refuse an `amount` above the field named `limit`, naming the setting that raises it."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise ProblemError(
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
