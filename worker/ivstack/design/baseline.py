"""The model with linear controls: the basis of 2SLS, and of what counts as redundant."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ivstack.arrays import REDUNDANT, Vector, mean_and_spread, sums
from ivstack.data.cells import Cells
from ivstack.data.sample import Sample
from ivstack.design.projection import Projection, independent
from ivstack.learners.polynomial.terms import Dictionary
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec

FEW_OBSERVATIONS = 5


@dataclass(frozen=True)
class Baseline:
    linear: Projection
    targets: dict[str, Vector]
    """The outcome, the treatments and the instruments that are not redundant."""
    instruments: tuple[str, ...]
    notes: list[str]


def find_baseline(sample: Sample, spec: Spec, cells: Cells) -> Baseline:
    """Expand categorical instruments, drop redundant ones, and refuse an undefined model."""
    linear = Projection(
        Dictionary.of(cells.controls.columns), cells.controls, cells.cell, sample.weights
    )
    targets = {name: sample.values[name] for name in [spec.outcome, *spec.treatments]}
    for names in ([spec.outcome], spec.treatments):
        kept = _residuals_of_independent({name: targets[name] for name in names}, sample, linear)
        if lost := [name for name in names if name not in kept]:
            cause = _dependence(lost[0], targets[lost[0]], "treatments", sample, linear)
            raise ProblemError(
                "collinear",
                f"Column {cause}, so even 2SLS is undefined. Remove one of these columns.",
            )
    candidates = {
        name: sample.values[column] if code is None else 1.0 * (sample.values[column] == code)
        for name, (column, code) in sample.dummies(spec.instruments).items()
    }
    kept = _residuals_of_independent(candidates, sample, linear)
    lost = [name for name in candidates if name not in kept]
    if len(kept) < len(spec.treatments):
        cause = _dependence(lost[0], candidates[lost[0]], "instruments", sample, linear)
        raise ProblemError(
            "collinear",
            f"Instrument {cause}. That leaves fewer instruments than treatments, so even 2SLS is "
            "undefined. Remove a control or add an instrument.",
        )
    notes = [f"Dropped linearly redundant instruments: {quoted(lost)}."] if lost else []
    notes += [*_redundant_controls(spec, linear), *_thin_support(kept, sample)]
    return Baseline(linear, targets | {name: candidates[name] for name in kept}, tuple(kept), notes)


def _residuals_of_independent(
    columns: dict[str, Vector], sample: Sample, linear: Projection
) -> dict[str, Vector]:
    """Leaves out each column that the controls and the columns before it determine."""
    left = linear.residuals(list(columns.values()))
    spreads = np.array([mean_and_spread(values, sample.weights)[1] for values in columns.values()])
    kept = independent((left * sample.weights) @ left.T / sample.size, spreads**2)
    return {list(columns)[at]: left[at] for at in kept}


def _dependence(name: str, values: Vector, peers: str, sample: Sample, linear: Projection) -> str:
    spread = mean_and_spread(values, sample.weights)[1]
    left = mean_and_spread(linear.residuals([values])[0], sample.weights)[1]
    if left**2 > REDUNDANT * spread**2:
        return f"'{name}' is an exact linear function of the controls and other {peers}"
    slopes = linear.coefficients([values / spread])[0, 1:]
    used = sorted(set(compress(linear.names, np.abs(slopes) > 1e-5)))
    return f"'{name}' is an exact linear function of the controls {quoted(used)}"


def _redundant_controls(spec: Spec, linear: Projection) -> Iterator[str]:
    kept = Counter(linear.names)
    needed = {column.name: column.linear_terms for column in linear.controls.columns}
    if surplus := [name for name in spec.controls if kept[name] < needed.get(name, 1)]:
        yield f"The linear stages dropped redundant controls, or levels of them: {quoted(surplus)}."


def _thin_support(residuals: dict[str, Vector], sample: Sample) -> Iterator[str]:
    """Robust errors compare observations with each other. When one holds all of an instrument's
    variation, its residual is zero, and the errors and F come out arbitrarily good."""
    unit, counts = "row" if sample.clusters is None else "cluster", {}
    for name, left in residuals.items():
        shares = sample.weights * (left / np.abs(left).max()) ** 2
        shares = shares if sample.clusters is None else sums(sample.clusters, shares)
        counts[name] = shares.sum() ** 2 / (shares @ shares)
    if max(counts.values()) < 1.5:
        raise ProblemError(
            "too_few_rows" if sample.clusters is None else "too_few_clusters",
            f"Nearly all the variation in {quoted(counts)} comes from one {unit}, so no standard "
            "error can be estimated. Check for an outlier, or use another instrument.",
        )
    if thin := [name for name, count in counts.items() if count < FEW_OBSERVATIONS]:
        yield (
            f"The variation in {quoted(thin)} comes from fewer than {FEW_OBSERVATIONS} {unit}s in "
            "effect, so the standard errors and F may be far too optimistic."
        )
