"""The designs in which two arms cannot be compared. `other` is the model to use for them."""

from collections.abc import Sequence

import numpy as np

from ivstack.data.sample import Sample
from ivstack.models.base import wrong_model
from ivstack.numerics.arrays import Index, is_nested
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import ARM_CLUSTERS, ARM_ROWS
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec


def check_options(spec: Spec, other: str) -> None:
    if spec.checks.placebo:
        raise wrong_model(spec, "needs a binary instrument, which 'checks.placebo' is not", other)
    if len(spec.treatments) > 1 or len(spec.instruments) > 1:
        roles = "treatment and instrument" if spec.instruments else "treatment"
        raise wrong_model(spec, f"compares two arms, so it takes only one {roles}", other)
    if spec.fixed_effects:
        reason = (
            "cannot absorb 'fixed_effects', since it needs each row's own propensity. An effect "
            "with few levels can be a categorical control"
        )
        raise wrong_model(spec, reason, other)


def check_categories(
    spec: Spec, large: Sequence[Grouping], clusters: Sequence[Index], other: str
) -> None:
    """K levels left to the learners bias the estimate by about K/n, beside an error of 1/√n."""
    for category in large:
        nested = any(is_nested(category.level, each) for each in clusters)
        if nested or category.levels**2 > len(category.level):
            cause = "they lie within the clusters" if nested else "they have too few rows each"
            reason = (
                f"cannot absorb fixed effects, which the {category.levels:,} levels of "
                f"'{category.name}' would have to be, because {cause}"
            )
            raise wrong_model(spec, reason, other)


def check_sample(spec: Spec, sample: Sample, arm: str, other: str) -> None:
    for name in [*spec.instruments, *spec.treatments]:
        if not np.isin(sample.values[name], (0, 1)).all():
            if len(distinct := np.unique(sample.values[name])) > 2:
                reason = f"needs '{name}' to be binary, but it has {len(distinct):,} values"
                raise wrong_model(spec, reason, other)
            raise ProblemError(
                "bad_value",
                f"Column '{name}' must hold 0 and 1, not {quoted(f'{x:g}' for x in distinct)}. "
                f"""Say which value is 1, as in "ones": {{"{name}": {distinct[1]:g}}}.""",
            )
    for value in (0, 1):
        inside = sample.values[arm] == value
        counts = {"rows": (inside.sum(), ARM_ROWS)}
        for cluster, codes in zip(spec.cluster_names, sample.clusters, strict=True):
            counts[f"clusters of '{cluster}'"] = len(np.unique(codes[inside])), ARM_CLUSTERS
        for noun, (count, least) in counts.items():
            if count < least:
                reason = f"fits each arm alone and needs {least} {noun} in it, but only {count}"
                raise wrong_model(spec, f"{reason} have '{arm}' = {value}", other)
