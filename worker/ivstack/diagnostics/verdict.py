"""The verdict: did the variation that identifies the effect survive, and is there enough of it?"""

from dataclasses import dataclass

from ivstack.inference import Effect
from ivstack.inference.covariance import Covariance
from ivstack_schemas.problem import quoted
from ivstack_schemas.result import Estimate, Status, Verdict
from ivstack_schemas.spec import Spec

COLLAPSED = 0.02
"""An instrument has collapsed when a fit leaves less than this share of the variance that a
linear fit leaves. A sound instrument that the controls explain by 90% leaves 0.1 or more."""

LEAST_COVERAGE = 0.9
"""An instrument rests on too few rows or clusters when a 95% interval would cover less."""

POOR_OVERLAP = 0.05
"""The share of the population that may have next to no counterpart in the other arm."""


@dataclass(frozen=True)
class Diagnosis:
    """What the probe found."""

    ratio: float
    collapsed: list[str]
    """The columns that it rebuilt."""
    controls: list[str]
    """The smallest set that rebuilt them; with no collapse, those that helped at all."""
    cure: list[list[str]]


def least_f(row: Estimate) -> float:
    """The lower of the plain and the conditional F; zero when undefined."""
    if row.first_stage is None:
        return 0.0
    plain, conditional = row.first_stage.f_statistic or 0.0, row.first_stage.conditional_f_statistic
    return plain if conditional is None else min(plain, conditional)


def row_status(effect: Effect, covariance: Covariance) -> Status:
    sound = (
        (effect.first_stage is None or effect.first_stage.is_strong)
        and (effect.overlap is None or effect.overlap.poor_share <= POOR_OVERLAP)
        and covariance.coverage(effect.support) >= LEAST_COVERAGE
    )
    return "identified" if sound else "weak"


def lacks_overlap(row: Estimate) -> bool:
    return bool(row.overlap and (row.overlap.poor_share or 0) > POOR_OVERLAP)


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
            message=_collapse_message(diagnosis.collapsed, culprits, cure, spec),
            culprits=culprits,
            suggested_forbidden_interactions=cure,
            variation_left=left,
        )
    weakest = min(stack, key=lambda row: (row.status != "weak", least_f(row)))
    message = (_weak_message if weakest.status == "weak" else _sound_message)(weakest, spec)
    if any(row.poor_fit for row in stack):
        message = (
            "Do not rely on this estimate: the learners fit poorly. A simple spline finds enough "
            "in what they leave of the controls to bias it. Use the default learners, or add "
            f"better ones. Apart from that: {message[0].lower()}{message[1:]}"
        )
    return Verdict(status=weakest.status, message=message, variation_left=left)


def _strength(row: Estimate, spec: Spec) -> str:
    stage, f = row.first_stage, least_f(row)
    if stage is None:
        return ""
    kind = "effective" if len(stage.coefficients) > 1 else "robust"
    if f != (stage.f_statistic or 0.0):
        kind = "conditional"
    subject = f" for '{row.treatment}'" if len(spec.treatments) > 1 else ""
    learned = " of the learned instrument" * spec.traits.learns_instrument
    return f"the {kind} first-stage F{learned}{subject} is {f:,.{2 if f < 100 else 0}f}"


def _sound_message(row: Estimate, spec: Spec) -> str:
    facts = [f"No fit rebuilt the {spec.traits.source} from the controls"]
    facts += ["the arms overlap"] * spec.traits.has_arms + [_strength(row, spec)] * bool(
        spec.instruments
    )
    found = ", and ".join([", ".join(facts[:-1]), facts[-1]]) if len(facts) > 1 else facts[0]
    untested = "the controls hold every confounder"
    if spec.instruments:
        untested = "it affects the outcome only through the treatment (exclusion)"
    return f"{found}. Whether {untested} cannot be tested."


def _weak_message(row: Estimate, spec: Spec) -> str:
    stage, advice = row.first_stage, ""
    if row.overlap and lacks_overlap(row):
        who = "treated" if spec.model == "att" else "rows"
        return (
            f"Overlap is poor: {row.overlap.poor_share:.0%} of the {who} have a propensity of "
            f"'{(spec.instruments or spec.treatments)[0]}' so near 0 or 1 that the other arm has "
            "next to no rows like them. For them the estimate is an extrapolation, and its "
            "interval cannot be trusted. Keep only the rows that could be in either arm, or use "
            f"the model '{spec.traits.linear}', which gives the others little weight."
            + " If one arm is just rare, lower 'trim'."
            * bool(row.overlap.clipped)
        )
    if stage and row.anderson_rubin is None:
        advice = " The Anderson-Rubin set is undefined: it needs more clusters than instruments."
    elif stage:
        advice = " Report the Anderson-Rubin set, which stays valid."
    if stage and not (stage.critical_value and least_f(row) >= stage.critical_value):
        needed = f", under {stage.critical_value:.1f}" if stage.critical_value else ""
        return (
            f"The instrument is weak: {_strength(row, spec)}{needed}. The estimate may be biased "
            f"and its standard error too small.{advice}"
        )
    doubt = f"although {_strength(row, spec)}, that and the" if stage else "the"
    weighted = ", once weighted by the propensities," * spec.traits.has_arms
    return (
        f"The {spec.traits.source} rests on too few {'clusters' if spec.cluster else 'rows'}: its "
        f"variation{weighted} is worth about {row.support or 0:.1f} of them. So {doubt} standard "
        f"error cannot be trusted.{advice}"
    )


def _collapse_message(
    collapsed: list[str], culprits: list[str], cure: list[list[str]], spec: Spec
) -> str:
    noun = "treatment" if collapsed and {*collapsed} <= {*spec.treatments} else spec.traits.source
    consequence = (
        "What the learners leave of it is their own error, so the cross-fitted estimates are "
        "noise, whatever their standard errors say."
        + " 2SLS rests on the controls being linear."
        * bool(spec.instruments)
    )
    if not collapsed:
        return (
            f"The learners rebuilt the {noun} almost exactly from the controls. "
            f"{consequence} The culprits are among {quoted(culprits)}."
        )
    advice = f"No forbidden interaction cures this: reconsider these controls or the {noun}."
    if cure:
        advice = (
            f"The {noun} survives if these are kept apart: {'; '.join(map(quoted, cure))}. That "
            "is an identifying assumption, so it is yours to make."
        )
    return (
        f"The {noun} {quoted(collapsed)} is determined, exactly or nearly, by "
        f"{quoted(culprits)}. {consequence} {advice}"
    )
