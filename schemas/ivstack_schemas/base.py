"""What every request model shares."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

ColumnName = Annotated[str, Field(min_length=1, max_length=500)]


class Request(BaseModel):
    """Refuses unknown fields: a misspelt constraint, dropped in silence, gives a wrong answer."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)
