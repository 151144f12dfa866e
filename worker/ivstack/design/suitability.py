"""Refusing a design that has no sound meaning in its model, and naming the model to use."""

import numpy as np

from ivstack.data.sample import Sample
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import TRIM, Spec

LEAST_ROWS, LEAST_CLUSTERS = 15, 3
"""In an arm, so that each fold can leave enough to train on."""

_INSTRUMENTED = {"plr": "pliv", "ate": "late", "att": "late"}


def check_roles(spec: Spec) -> None:
    traits = spec.traits
    if traits.instrumented and not spec.instruments:
        raise ProblemError(
            "invalid_request",
            f"The model '{spec.model}' needs 'instruments'. With none, use "
            f"'{'ate' if traits.has_arms else 'plr'}'.",
            field="instruments",
        )
    if spec.instruments and not traits.instrumented:
        raise _wrong(spec, "takes no 'instruments'", _INSTRUMENTED[spec.model])
    if spec.checks.placebo and not traits.instrumented:
        raise _wrong(spec, "has no instrument for 'checks.placebo' to replace", "pliv")
    if not traits.has_arms:
        if spec.trim != TRIM:
            raise _wrong(spec, "has no propensity to 'trim'", "late" if spec.instruments else "ate")
        return
    if spec.checks.placebo:
        raise _wrong(spec, "needs a binary instrument, which 'checks.placebo' is not")
    if len(spec.treatments) > 1 or len(spec.instruments) > 1:
        raise _wrong(
            spec,
            "compares two arms, so it takes only one treatment"
            + " and instrument" * traits.instrumented,
        )
    if spec.fixed_effects:
        raise _wrong(
            spec,
            "cannot absorb 'fixed_effects', since it needs each row's own propensity. An effect "
            "with few levels can be a categorical control",
        )


def check_arms(sample: Sample, spec: Spec) -> None:
    if not spec.traits.has_arms:
        return
    for name in [*spec.instruments, *spec.treatments]:
        values = sample.values[name]
        if not ((values == 0) | (values == 1)).all():
            if len(distinct := np.unique(values)) > 2:
                raise _wrong(
                    spec, f"needs '{name}' to be binary, but it has {len(distinct):,} values"
                )
            raise ProblemError(
                "bad_value",
                f"Column '{name}' must hold 0 and 1, not {quoted(f'{x:g}' for x in distinct)}. "
                f"""Say which value is 1, as in "ones": {{"{name}": {distinct[1]:g}}}.""",
            )
    name = (spec.instruments or spec.treatments)[0]
    for value in (0, 1):
        inside = sample.values[name] == value
        counts = {"rows": (inside.sum(), LEAST_ROWS)}
        for cluster, codes in zip(spec.cluster_names, sample.clusters, strict=True):
            counts[f"clusters of '{cluster}'"] = len(np.unique(codes[inside])), LEAST_CLUSTERS
        for noun, (count, least) in counts.items():
            if count < least:
                raise _wrong(
                    spec,
                    f"fits each arm alone and needs {least} {noun} in it, but only {count} have "
                    f"'{name}' = {value}",
                )


def _wrong(spec: Spec, reason: str, other: str | None = None) -> ProblemError:
    return ProblemError(
        "wrong_model",
        f"The model '{spec.model}' {reason}. For this design, use '{other or spec.traits.linear}'.",
    )
