"""A row of the result, from one estimator's effects in each repetition."""

from collections.abc import Sequence

from scipy.special import stdtr, stdtrit

from ivstack.diagnostics.verdict import row_status
from ivstack.inference import Effect, strength
from ivstack.inference.covariance import Covariance
from ivstack.inference.repetitions import pool
from ivstack_schemas.result import (
    Coefficient,
    Estimate,
    FirstStage,
    Interval,
    Overidentification,
    Overlap,
    Repetition,
)


def make_row(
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
        overlap=pooled.overlap and Overlap(**vars(pooled.overlap)),
        robustness_value=pooled.robustness_value,
        anderson_rubin=None if spans is None else [Interval(lower=a, upper=b) for a, b in spans],
        overidentification=test and Overidentification(**vars(test), p_value=test.p_value),
        repetitions=[Repetition(estimate=e.estimate, std_error=e.std_error) for e in effects],
    )


def _first_stage(first: strength.FirstStage, instruments: Sequence[str]) -> FirstStage:
    slopes = zip(instruments, first.coefficients, first.std_errors, strict=True)
    return FirstStage(
        f_statistic=first.f_statistic,
        conditional_f_statistic=first.conditional_f_statistic,
        critical_value=first.critical_value,
        coefficients=[Coefficient(instrument=z, estimate=b, std_error=se) for z, b, se in slopes],
    )
