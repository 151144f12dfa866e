"""The model with linear controls: the basis of 2SLS, and of what counts as redundant."""

from dataclasses import dataclass

import numpy as np

from ivstack.arrays import REDUNDANT, Vector, mean_and_spread
from ivstack.controls import Controls
from ivstack.linear import Projection, independent
from ivstack.names import unused
from ivstack.sample import Sample
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec


@dataclass(frozen=True)
class Baseline:
    targets: dict[str, Vector]
    """The outcome, the treatments and the instruments that are not redundant."""
    instruments: list[str]
    notes: list[str]


def find_baseline(sample: Sample, spec: Spec, controls: Controls, linear: Projection) -> Baseline:
    """Expand categorical instruments, drop redundant ones, and refuse an undefined model."""
    targets = {name: sample.values[name] for name in [spec.outcome, *spec.treatments]}
    candidates: dict[str, Vector] = {}
    for name in spec.instruments:
        if name not in sample.levels:
            candidates[name] = sample.values[name]
        for code, level in list(enumerate(sample.levels.get(name, [])))[1:]:
            dummy = unused(f"{name}={level}", [*sample.values, *candidates])
            candidates[dummy] = (sample.values[name] == code).astype(float)

    def varying(columns: dict[str, Vector]) -> list[str]:
        left = linear.residuals(list(columns.values()))
        spreads = np.array([mean_and_spread(v, sample.weights)[1] for v in columns.values()])
        kept = independent((left * sample.weights) @ left.T / sample.size, spreads**2)
        return [list(columns)[at] for at in kept]

    def cause(name: str, values: Vector, peers: str) -> str:
        spread = mean_and_spread(values, sample.weights)[1]
        left = mean_and_spread(linear.residuals([values])[0], sample.weights)[1]
        if left**2 > REDUNDANT * spread**2:
            return f"'{name}' is an exact linear function of the controls and other {peers}"
        slopes = linear.coefficients([values / spread])[0, 1:]
        terms = zip(linear.dictionary.terms, slopes, strict=True)
        used = {controls.names[term[0][0]] for term, slope in terms if abs(slope) > 1e-5}
        return f"'{name}' is an exact linear function of the controls {quoted(sorted(used))}"

    for names in ([spec.outcome], spec.treatments):
        kept = varying({name: targets[name] for name in names})
        for name in (name for name in names if name not in kept):
            raise ProblemError(
                f"Column {cause(name, targets[name], 'treatments')}, so even 2SLS is undefined. "
                "Remove one of these columns."
            )
    instruments = varying(candidates)
    redundant = [name for name in candidates if name not in instruments]
    if len(instruments) < len(spec.treatments):
        raise ProblemError(
            f"Instrument {cause(redundant[0], candidates[redundant[0]], 'instruments')}. That "
            "leaves fewer instruments than treatments, so even 2SLS is undefined. Remove a "
            "control or add an instrument."
        )
    notes = []
    if redundant:
        notes.append(f"Dropped linearly redundant instruments: {quoted(redundant)}.")
    kept_terms = [controls.names[term[0][0]] for term in linear.dictionary.terms]
    needed = {column.name: max(column.levels - 1, 1) for column in controls.columns}
    if surplus := [name for name in spec.controls if kept_terms.count(name) < needed.get(name, 1)]:
        notes.append(
            f"The linear stages dropped redundant controls, or levels of them: {quoted(surplus)}."
        )
    return Baseline(targets | {name: candidates[name] for name in instruments}, instruments, notes)
