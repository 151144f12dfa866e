"""One answer from those of several splits into folds (Chernozhukov et al. 2018, section 3.4)."""

import math
from collections.abc import Iterable, Sequence
from statistics import median, median_high

import numpy as np
from numpy.typing import ArrayLike

from ivstack.arrays import Vector
from ivstack.inference import Effect
from ivstack.inference.anderson_rubin import Intervals, union_where
from ivstack.inference.overlap import Overlap
from ivstack.inference.reduced_form import Slopes
from ivstack.inference.strength import FirstStage
from ivstack.inference.two_stage import ChiSquare


def pool(effects: Sequence[Effect]) -> Effect:
    estimate, error = aggregate([e.estimate for e in effects], [e.std_error for e in effects])
    forms = [effect.reduced_form for effect in effects if effect.reduced_form]
    return Effect(
        float(estimate),
        float(error),
        _median(effect.support for effect in effects),
        _median(effect.robustness_value for effect in effects),
        _median_overlap([effect.overlap for effect in effects if effect.overlap]),
        _median_stage([effect.first_stage for effect in effects if effect.first_stage]),
        _median_slopes(forms) if forms else None,
        _majority([effect.anderson_rubin for effect in effects]),
        _median_test([effect.overidentification for effect in effects]),
    )


def aggregate(estimates: ArrayLike, errors: ArrayLike) -> tuple[Vector, Vector]:
    """Along the first axis: the median, with variance median(se² + (estimate - median)²)."""
    centre = np.median(np.asarray(estimates), axis=0)
    return centre, np.sqrt(np.median(np.square(errors) + (estimates - centre) ** 2, axis=0))


def _median(values: Iterable[float]) -> float:
    known = [value for value in values if math.isfinite(value)]
    return median(known) if known else math.nan


def _median_overlap(found: list[Overlap]) -> Overlap | None:
    if not found:
        return None
    return Overlap(median_high(o.clipped for o in found), median(o.poor_share for o in found))


def _median_slopes(found: list[Slopes]) -> Slopes:
    return Slopes(*aggregate([s.coefficients for s in found], [s.std_errors for s in found]))


def _median_stage(stages: list[FirstStage]) -> FirstStage | None:
    if not stages:
        return None
    return FirstStage(
        _median_slopes([stage.slopes for stage in stages]),
        _median(stage.f_statistic for stage in stages),
        _median(stage.conditional_f_statistic for stage in stages),
        _median(stage.critical_value for stage in stages),
    )


def _median_test(found: list[ChiSquare | None]) -> ChiSquare | None:
    tests = [test for test in found if test]
    if 2 * len(tests) <= len(found):
        return None
    spare = max(test.degrees_of_freedom for test in tests)
    return ChiSquare(_median(test.statistic for test in tests), spare)


def _majority(sets: list[Intervals | None]) -> Intervals | None:
    """The values that at least half of the splits accept."""
    if None in sets:
        return None
    parts = [part for each in sets for part in each or []]
    return union_where(
        [edge for part in parts for edge in part],
        lambda value: 2 * sum(low <= value <= high for low, high in parts) >= len(sets),
    )
