"""The models that a spec may name, and what each asks of it."""

from dataclasses import dataclass
from typing import Literal

ModelName = Literal["pliv", "plr", "flexible_iv", "late", "ate", "att"]


@dataclass(frozen=True)
class ModelSpec:
    title: str
    instrumented: bool = False
    learns_instrument: bool = False
    linear: ModelName | None = None
    """For a model that compares two arms: its partially linear counterpart."""

    @property
    def has_arms(self) -> bool:
        return self.linear is not None

    @property
    def source(self) -> Literal["instrument", "treatment"]:
        """The role whose variation identifies the effect."""
        return "instrument" if self.instrumented else "treatment"


MODEL_SPECS: dict[ModelName, ModelSpec] = {
    "pliv": ModelSpec("partially linear IV", instrumented=True),
    "plr": ModelSpec("partially linear regression"),
    "flexible_iv": ModelSpec(
        "partially linear IV with a learned instrument", instrumented=True, learns_instrument=True
    ),
    "late": ModelSpec("average effect on compliers", instrumented=True, linear="pliv"),
    "ate": ModelSpec("average treatment effect", linear="plr"),
    "att": ModelSpec("average effect on the treated", linear="plr"),
}
