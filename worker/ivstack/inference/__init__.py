"""The final stage: from moments to estimates, errors and tests. What is undefined is NaN."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ivstack.arrays import Vector
from ivstack.inference import robustness
from ivstack.inference.anderson_rubin import Intervals, confidence_set
from ivstack.inference.covariance import Covariance
from ivstack.inference.overlap import Overlap, overlap
from ivstack.inference.reduced_form import Moments, ReducedForm, Slopes
from ivstack.inference.strength import FirstStage, first_stage
from ivstack.inference.two_stage import ChiSquare, hansen_j, is_defined, two_stage

UNITS_PER_INSTRUMENT = 10


@dataclass(frozen=True)
class Effect:
    """What the data say about one treatment."""

    estimate: float = math.nan
    std_error: float = math.nan
    support: float = math.nan
    """The effective number of rows or clusters behind it."""
    robustness_value: float = math.nan
    overlap: Overlap | None = None
    first_stage: FirstStage | None = None
    reduced_form: Slopes | None = None
    anderson_rubin: Intervals | None = None
    overidentification: ChiSquare | None = None


def undefined(moments: Moments, instrumented: bool, balance: Overlap | None = None) -> list[Effect]:
    effect, unknown = (
        Effect(overlap=balance),
        Slopes(*np.full((2, len(moments.instruments)), np.nan)),
    )
    if instrumented:
        effect = replace(effect, first_stage=FirstStage(unknown), reduced_form=unknown)
    return [effect] * len(moments.treatments)


def infer(
    moments: Moments,
    weights: Vector,
    covariance: Covariance,
    level: float,
    instrumented: bool = True,
    learned: bool = False,
) -> list[Effect]:
    """One for each treatment."""
    form, arms = ReducedForm(moments, weights, covariance), moments.weighting
    balance = overlap(arms, weights) if arms else None
    if not is_defined(form):
        return undefined(moments, instrumented, balance)
    estimates, errors, influences = two_stage(form)
    effects = [
        Effect(
            estimate,
            error,
            covariance.support(arms.representer * np.sqrt(weights) if arms else influence),
            robustness.of_arms(moments.outcome, arms, weights)
            if arms
            else robustness.of_regression(form, influence),
            balance,
        )
        for estimate, error, influence in zip(estimates, errors, influences, strict=True)
    ]
    if not instrumented:
        return effects
    stages = [first_stage(form, at) for at in range(len(effects))]
    outcome = np.eye(len(form.targets))[0]
    reduced_form = form.slopes(outcome, form.covariance_of(outcome))
    # J rejects too often when the instruments are weak, and never when they are too many.
    strong = all(stage.is_strong for stage in stages)
    enough = covariance.units >= UNITS_PER_INSTRUMENT * len(form.instruments)
    test = hansen_j(form, estimates) if enough and strong else None
    # A weak learned instrument is mostly other rows' errors. Each pair of rows then enters the
    # score twice, which can double its variance.
    inflation = 2 if learned and not strong else 1
    return [
        replace(
            effect,
            first_stage=stages[at],
            reduced_form=reduced_form,
            anderson_rubin=confidence_set(form, at, estimates, errors, level, inflation),
            overidentification=test,
        )
        for at, effect in enumerate(effects)
    ]
