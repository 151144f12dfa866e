"""The learners that a spec may list."""

from typing import Annotated, Literal, Self

from pydantic import Field

from ivstack_schemas.base import ColumnNames, Request

Share = Annotated[float, Field(ge=0.01, le=1)]
Penalty = Annotated[float, Field(ge=0, le=1e12)]
Degree = Annotated[int, Field(ge=1, le=6)]
LearnerName = Annotated[str, Field(min_length=1, max_length=100)]


class BaseLearner(Request):
    kind: str
    name: LearnerName | None = Field(None, description="Its name in the result.")
    controls: ColumnNames | None = Field(
        None, description="Those of the job's controls that it sees. Default: all."
    )
    bounded: bool = Field(False, description="Pull a wild prediction back into the usual range.")

    def default_name(self) -> str:
        return self.kind

    def sees(self, control: str) -> bool:
        return self.controls is None or control in self.controls

    def in_units_of(self, unit: float) -> Self:
        """The same learner for a target that has been divided by `unit`."""
        return self


class Polynomial(BaseLearner):
    degree: Degree | None = Field(
        None, description="Default: 3, or the highest that fits the limit on terms."
    )


class Ols(Polynomial):
    kind: Literal["ols"] = "ols"
    degree: Degree | None = 1


class Penalized(Polynomial):
    inner_folds: int = Field(10, ge=2, le=20, description="For choosing the penalty.")
    penalties: int = Field(100, ge=2, le=1000, description="How many are tried, at most.")


class Lasso(Penalized):
    kind: Literal["lasso"] = "lasso"


class Ridge(Penalized):
    kind: Literal["ridge"] = "ridge"


class ElasticNet(Penalized):
    kind: Literal["elastic_net"] = "elastic_net"
    l1_ratio: Share = 0.5


class SplineTerms(Request):
    knots: int | None = Field(
        None,
        ge=0,
        le=30,
        description="For each numeric control. Default: 12, or what the data bear.",
    )
    products: bool | None = Field(
        None, description="Of pairs of controls. Default: if the data bear them."
    )


class Spline(BaseLearner, SplineTerms):
    kind: Literal["spline"] = "spline"


class Trees(BaseLearner):
    max_depth: int = Field(6, ge=1, le=20)
    min_child_weight: Penalty = 1
    subsample: Share = 1
    colsample_bytree: Share = 1
    colsample_bylevel: Share = 1
    colsample_bynode: Share = 1
    max_bin: int = Field(256, ge=2, le=4096)


class XGBoost(Trees):
    kind: Literal["xgboost"] = "xgboost"
    rounds: int = Field(500, ge=1, le=100_000)
    learning_rate: float = Field(0.03, ge=1e-6, le=1)
    reg_lambda: Penalty = 1
    reg_alpha: Penalty = 0
    gamma: Penalty = 0
    early_stopping_rounds: int | None = Field(
        None, ge=1, le=100_000, description="Choose the rounds on a fifth of each training fold."
    )
    refit: bool = Field(True, description="After stopping early, fit again with that fifth.")
    start: SplineTerms | None = Field(None, description="Boost what this spline leaves.")

    def default_name(self) -> str:
        return f"{'spline_' if self.start else ''}xgboost_{self.learning_rate:g}"

    def in_units_of(self, unit: float) -> Self:
        scaled = {"reg_alpha": self.reg_alpha / unit, "gamma": self.gamma / unit / unit}
        return self.model_copy(update=scaled)


class RandomForest(Trees):
    kind: Literal["random_forest"] = "random_forest"
    trees: int = Field(200, ge=1, le=10_000)
    max_depth: int = Field(10, ge=1, le=20)
    min_child_weight: Penalty = 5
    subsample: Share = 0.632
    colsample_bynode: Share = 0.8


Learner = Annotated[
    Ols | Lasso | Ridge | ElasticNet | Spline | XGBoost | RandomForest, Field(discriminator="kind")
]
