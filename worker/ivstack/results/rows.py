"""One estimator's effects, and its rows of the result from those of each repetition."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scipy.special import stdtr, stdtrit

from ivstack.arrays import Vector
from ivstack.diagnostics.verdict import row_status
from ivstack.inference import Effect, infer, strength
from ivstack.inference.covariance import Covariance
from ivstack.inference.reduced_form import Moments, Slopes
from ivstack.inference.repetitions import pool
from ivstack.models import flexible_iv
from ivstack.models.base import Roles
from ivstack_schemas.result import (
    TWO_SLS,
    Coefficient,
    Estimate,
    FirstStage,
    Interval,
    Overidentification,
    Overlap,
    ReducedForm,
    Repetition,
)
from ivstack_schemas.spec import Spec


@dataclass(frozen=True)
class Estimator:
    name: str
    roles: Roles = field(compare=False)
    spec: Spec = field(compare=False)

    @property
    def learns(self) -> bool:
        """Whether its instruments are learned from the job's."""
        return self.spec.traits.learns_instrument and self.name != TWO_SLS

    @property
    def sources(self) -> tuple[str, ...]:
        """The columns whose variation it rests on."""
        return self.roles.instruments + self.roles.judges or self.roles.treatments

    def infer(self, moments: Moments, weights: Vector, covariance: Covariance) -> list[Effect]:
        level, instrumented = self.spec.confidence_level, self.spec.traits.instrumented
        fitted = self.learns and bool(self.roles.instruments)
        return infer(moments, weights, covariance, level, instrumented, fitted)

    def rows(self, repetitions: list[list[Effect]], covariance: Covariance) -> list[Estimate]:
        names = flexible_iv.instrument_names(self.roles) if self.learns else self.roles.instruments
        return [
            _row(self.name, treatment, names, effects, covariance, self.spec.confidence_level)
            for treatment, *effects in zip(self.spec.treatments, *repetitions, strict=True)
        ]


def _row(
    estimator: str,
    treatment: str,
    instruments: Sequence[str],
    effects: Sequence[Effect],
    covariance: Covariance,
    level: float,
) -> Estimate:
    pooled = pool(effects)
    estimate, error = pooled.estimate, pooled.std_error
    spans, test = pooled.anderson_rubin, pooled.overidentification
    freedom = covariance.degrees_of_freedom
    margin = stdtrit(freedom, (1 + level) / 2) * error
    return Estimate(
        estimator=estimator,
        treatment=treatment,
        estimate=estimate,
        std_error=error,
        p_value=2 * stdtr(freedom, -abs(estimate / error)) if error else None,
        confidence_interval=Interval(lower=estimate - margin, upper=estimate + margin),
        status=row_status(pooled, covariance),
        support=pooled.support,
        first_stage=pooled.first_stage and _first_stage(pooled.first_stage, instruments),
        reduced_form=pooled.reduced_form
        and ReducedForm(coefficients=_coefficients(pooled.reduced_form, instruments)),
        overlap=pooled.overlap and Overlap(**vars(pooled.overlap)),
        robustness_value=pooled.robustness_value,
        anderson_rubin=None if spans is None else [Interval(lower=a, upper=b) for a, b in spans],
        overidentification=test and Overidentification(**vars(test), p_value=test.p_value),
        repetitions=[Repetition(estimate=e.estimate, std_error=e.std_error) for e in effects],
    )


def _first_stage(first: strength.FirstStage, instruments: Sequence[str]) -> FirstStage:
    return FirstStage(
        f_statistic=first.f_statistic,
        conditional_f_statistic=first.conditional_f_statistic,
        critical_value=first.critical_value,
        coefficients=_coefficients(first.slopes, instruments),
    )


def _coefficients(slopes: Slopes, instruments: Sequence[str]) -> list[Coefficient]:
    found = zip(instruments, slopes.coefficients, slopes.std_errors, strict=True)
    return [Coefficient(instrument=z, estimate=b, std_error=se) for z, b, se in found]
