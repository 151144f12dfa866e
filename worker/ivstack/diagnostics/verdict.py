"""The verdict: did the instrument survive, and is it strong?"""

from dataclasses import dataclass

from ivstack.inference import strength
from ivstack.inference.covariance import Covariance
from ivstack_schemas.problem import quoted
from ivstack_schemas.result import Estimate, FirstStage, Status, Verdict
from ivstack_schemas.spec import Spec

COLLAPSED = 0.02
"""An instrument has collapsed when a fit leaves less than this share of the variance that a
linear fit leaves. A sound instrument that the controls explain by 90% leaves 0.1 or more."""

LEAST_COVERAGE = 0.9
"""An instrument rests on too few rows or clusters when a 95% interval would cover less."""


@dataclass(frozen=True)
class Diagnosis:
    """What the probe found."""

    ratio: float
    collapsed: list[str]
    """The instruments that it rebuilt."""
    controls: list[str]
    """The smallest set that rebuilt them; with no collapse, those that helped at all."""
    cure: list[list[str]]


def least_f(first_stage: FirstStage) -> float:
    """The lower of the plain and the conditional F; zero when undefined."""
    plain, conditional = first_stage.f_statistic or 0.0, first_stage.conditional_f_statistic
    return plain if conditional is None else min(plain, conditional)


def row_status(stage: strength.FirstStage, covariance: Covariance) -> Status:
    sound = stage.is_strong and covariance.coverage(stage.support) >= LEAST_COVERAGE
    return "identified" if sound else "weak"


def judge(
    diagnosis: Diagnosis, learners_ratio: float, stack: list[Estimate], spec: Spec
) -> Verdict:
    """`learners_ratio` is the least that any of the job's own learners left."""
    controls = spec.controls
    left = min(diagnosis.ratio, learners_ratio)
    if left < COLLAPSED:
        suspects = diagnosis.controls or controls
        culprits = [name for name in controls if name in suspects]
        cure = [[name for name in controls if name in names] for names in diagnosis.cure]
        return Verdict(
            status="collapsed",
            message=_collapse_message(diagnosis, culprits, cure),
            culprits=culprits,
            suggested_forbidden_interactions=cure,
            variation_left=left,
        )
    weakest = min(stack, key=lambda row: (row.status != "weak", least_f(row.first_stage)))
    stage, f = weakest.first_stage, least_f(weakest.first_stage)
    kind = "effective" if len(stage.coefficients) > 1 else "robust"
    if f != (stage.f_statistic or 0.0):
        kind = "conditional"
    subject = f" for '{weakest.treatment}'" if len(stack) > 1 else ""
    fact = f"the {kind} first-stage F{subject} is {f:,.{_digits(f)}f}"
    advice = "Report the Anderson-Rubin set, which stays valid."
    if weakest.anderson_rubin is None:
        advice = "The Anderson-Rubin set is undefined: it needs more clusters than instruments."
    if weakest.status == "identified":
        message = (
            f"No fit rebuilt the instrument from the controls, and {fact}. Whether it affects "
            "the outcome only through the treatment (exclusion) cannot be tested."
        )
    elif stage.support and stage.critical_value and f >= stage.critical_value:
        message = (
            f"The instrument rests on too few {'clusters' if spec.cluster else 'rows'}: its "
            f"variation is worth about {stage.support:.1f} of them. So although {fact}, that and "
            f"the standard error cannot be trusted. {advice}"
        )
    else:
        needed = f", under {stage.critical_value:.1f}" if stage.critical_value else ""
        message = (
            f"The instrument is weak: {fact}{needed}. The estimate may be biased and its "
            f"standard error too small. {advice}"
        )
    if any(row.poor_fit for row in stack):
        message = (
            "Do not rely on this estimate: the learners fit poorly. A simple spline finds enough "
            "in what they leave of the controls to bias it. Use the default learners, or add "
            f"better ones. Apart from that: {message[0].lower()}{message[1:]}"
        )
    return Verdict(status=weakest.status, message=message, variation_left=left)


def _digits(f: float) -> int:
    return 2 if f < 100 else 0


def _collapse_message(diagnosis: Diagnosis, culprits: list[str], cure: list[list[str]]) -> str:
    consequence = (
        "What the learners leave of it is their own error, so the cross-fitted estimates are "
        "noise, whatever their standard errors say. 2SLS rests on the controls being linear."
    )
    if not diagnosis.collapsed:
        return (
            "The learners rebuilt the instrument almost exactly from the controls. "
            f"{consequence} The culprits are among {quoted(culprits)}."
        )
    advice = "No forbidden interaction cures this: reconsider these controls or the instrument."
    if cure:
        advice = (
            f"It survives if these are kept apart: {'; '.join(map(quoted, cure))}. That is an "
            "identifying assumption, so it is yours to make."
        )
    return (
        f"The instrument {quoted(diagnosis.collapsed)} is determined, exactly or nearly, by "
        f"{quoted(culprits)}. {consequence} {advice}"
    )
