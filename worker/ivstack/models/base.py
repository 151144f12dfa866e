"""What a model is: the conditional means that it needs, and its moment condition."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from ivstack.arrays import Vector
from ivstack.inference.reduced_form import Moments
from ivstack_schemas.spec import Role


@dataclass(frozen=True)
class Roles:
    """The names of the columns in each role. A categorical instrument is its dummies, unless the
    model learns from it."""

    outcome: str
    treatments: tuple[str, ...]
    instruments: tuple[str, ...]
    controls: tuple[str, ...]
    trim: float
    judges: tuple[str, ...] = ()
    """The categorical instruments, besides `instruments`, that enter as leniencies."""


@dataclass(frozen=True)
class Arm:
    """The rows in which `column` has `value`."""

    column: str
    value: float


@dataclass(frozen=True)
class Nuisance:
    """E[target | features], in one arm or in all rows. Equal nuisances share their fits."""

    role: Role = field(compare=False)
    """The target's, which chooses the learners."""
    target: str
    features: tuple[str, ...]
    train_on: Arm | None = None
    kind: Literal["mean", "probability"] = "mean"
    through: "Nuisance | None" = None
    """A mean given more features. Each learner fits its own fit of that, in place of the target."""


class Model(Protocol):
    """A module of `ivstack.models`."""

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        """By the names that they have in the result."""

    def identifying(self, roles: Roles) -> tuple[str, ...]:
        """The columns that the controls must not determine. A nuisance that is the mean of one,
        given the controls, bears its name."""

    def moments(
        self, roles: Roles, values: Mapping[str, Vector], residuals: Mapping[str, Vector]
    ) -> Moments:
        """`values` are the columns, and `residuals` each nuisance's target less its prediction."""
