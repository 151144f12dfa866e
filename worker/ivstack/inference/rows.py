"""One estimator's rows of the result, from its residuals on each split into folds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from scipy.special import chdtrc, ndtr, ndtri

from ivstack.inference.anderson_rubin import Intervals, confidence_set, union_where
from ivstack.inference.reduced_form import ReducedForm, Residuals
from ivstack.inference.two_stage import first_stage, is_defined, two_stage
from ivstack.verdict import row_status
from ivstack_schemas.result import (
    Coefficient,
    Estimate,
    FirstStage,
    Interval,
    Overidentification,
    Repetition,
)


@dataclass(frozen=True)
class Split:
    """One treatment's numbers on one split."""

    point: Repetition
    first_stage: FirstStage
    anderson_rubin: Intervals | None = None
    overidentification: Overidentification | None = None


def infer(residuals: Residuals, instruments: list[str], level: float) -> list[Split]:
    """One entry for each treatment."""
    form = ReducedForm(residuals)
    if not is_defined(form):
        unknown = [Coefficient(instrument=z, estimate=None, std_error=None) for z in instruments]
        stage = FirstStage(f_statistic=None, conditional_f_statistic=None, coefficients=unknown)
        return [Split(Repetition(estimate=None, std_error=None), stage)] * len(form.targets[1:])
    estimates, errors, test = two_stage(form)
    return [
        Split(
            Repetition(estimate=estimates[at], std_error=errors[at]),
            first_stage(form, at, instruments),
            confidence_set(form, at, estimates, errors, level),
            test,
        )
        for at in range(len(estimates))
    ]


def aggregate(points: Sequence[Repetition | Coefficient]) -> tuple[float, float]:
    """The median estimate, with variance median(se² + (estimate - median)²). NaN if any is."""
    pairs = [
        (point.estimate, point.std_error)
        for point in points
        if point.estimate is not None and point.std_error is not None
    ]
    if len(pairs) < len(points):
        return math.nan, math.nan
    centre = median(estimate for estimate, _ in pairs)
    return centre, math.sqrt(median(error**2 + (value - centre) ** 2 for value, error in pairs))


def summarize(estimator: str, treatment: str, splits: Sequence[Split], level: float) -> Estimate:
    estimate, error = aggregate([split.point for split in splits])
    margin = ndtri((1 + level) / 2) * error
    stage = _median_stage([split.first_stage for split in splits])
    return Estimate(
        estimator=estimator,
        treatment=treatment,
        estimate=estimate,
        std_error=error,
        p_value=2 * ndtr(-abs(estimate / error)) if error else None,
        confidence_interval=Interval(lower=estimate - margin, upper=estimate + margin),
        status=row_status(stage),
        first_stage=stage,
        anderson_rubin=_majority([split.anderson_rubin for split in splits]),
        overidentification=_median_test([split.overidentification for split in splits]),
        repetitions=[split.point for split in splits],
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _median_stage(stages: list[FirstStage]) -> FirstStage:
    coefficients = []
    for same in zip(*(stage.coefficients for stage in stages), strict=True):
        estimate, error = aggregate(same)
        coefficients.append(
            Coefficient(instrument=same[0].instrument, estimate=estimate, std_error=error)
        )
    return FirstStage(
        f_statistic=_median(stage.f_statistic for stage in stages),
        conditional_f_statistic=_median(stage.conditional_f_statistic for stage in stages),
        coefficients=coefficients,
    )


def _median_test(tests: list[Overidentification | None]) -> Overidentification | None:
    statistic = _median(test.statistic for test in tests if test)
    if statistic is None:
        return None
    spare = max(test.degrees_of_freedom for test in tests if test)
    return Overidentification(
        statistic=statistic, degrees_of_freedom=spare, p_value=chdtrc(spare, statistic)
    )


def _majority(sets: list[Intervals | None]) -> list[Interval] | None:
    """The values that at least half of the splits accept."""
    if None in sets:
        return None
    parts = [part for each in sets for part in each or []]
    accepted = union_where(
        [edge for part in parts for edge in part],
        lambda value: 2 * sum(low <= value <= high for low, high in parts) >= len(sets),
    )
    return [Interval(lower=low, upper=high) for low, high in accepted]
