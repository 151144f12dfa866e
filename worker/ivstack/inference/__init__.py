"""The final stage: from moments to estimates, errors and tests. What is undefined is NaN."""

import math
from dataclasses import dataclass

import numpy as np

from ivstack.arrays import Vector
from ivstack.inference.anderson_rubin import Intervals, confidence_set
from ivstack.inference.covariance import Covariance
from ivstack.inference.reduced_form import Moments, ReducedForm
from ivstack.inference.strength import FirstStage, first_stage
from ivstack.inference.two_stage import ChiSquare, hansen_j, is_defined, two_stage

UNITS_PER_INSTRUMENT = 10


@dataclass(frozen=True)
class Effect:
    """What the data say about one treatment."""

    estimate: float
    std_error: float
    first_stage: FirstStage
    anderson_rubin: Intervals | None = None
    overidentification: ChiSquare | None = None


def infer(moments: Moments, weights: Vector, covariance: Covariance, level: float) -> list[Effect]:
    """One for each treatment."""
    form = ReducedForm(moments, weights, covariance)
    if not is_defined(form):
        unknown = np.full(len(moments.instruments), np.nan)
        stage = FirstStage(unknown, unknown)
        return [Effect(math.nan, math.nan, stage)] * len(moments.treatments)
    estimates, errors, influence = two_stage(form)
    stages = [first_stage(form, at, each) for at, each in enumerate(influence)]
    # J rejects too often when the instruments are weak, and never when they are too many.
    enough = covariance.units >= UNITS_PER_INSTRUMENT * len(form.instruments)
    test = hansen_j(form, estimates) if enough and all(s.is_strong for s in stages) else None
    return [
        Effect(
            estimates[at],
            errors[at],
            stages[at],
            confidence_set(form, at, estimates, errors, level),
            test,
        )
        for at in range(len(estimates))
    ]
