"""Step two: run one step of a plan."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import compress

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from ivstack.arrays import Index, Vector
from ivstack.controls import Controls
from ivstack.learners import Model, Training
from ivstack.plan import TRAINING_STREAM, Fit, Output, Plan, Variant
from ivstack.probe.diagnosis import diagnose
from ivstack.proof import double_differences
from ivstack_schemas.problem import ProblemError, quoted


@contextmanager
def fitting_conditions() -> Iterator[None]:
    """One thread per fit, which makes the digits the same on any number of workers, and no
    warnings from searches that are meant to stop short."""
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        yield


def fit(plan: Plan, outputs: Sequence[Output]) -> dict[Output, bytes]:
    """Compute `outputs`, all or some of one step.

    A probe gives its `Diagnosis` as JSON. A fit gives doubles: its double difference for each
    forbidden pair, then its prediction for each cell of its fold.
    """
    results: dict[Output, bytes] = {v: _probe(plan, v) for v in outputs if isinstance(v, Variant)}
    if fits := [output for output in outputs if isinstance(output, Fit)]:
        results.update(zip(fits, _predict(plan, fits), strict=True))
    return results


def _probe(plan: Plan, variant: Variant) -> bytes:
    instruments = {name: plan.targets[name] for name in plan.instruments[variant.instrument]}
    diagnosis = diagnose(
        plan.controls,
        plan.cell,
        instruments,
        plan.sample.clusters,
        plan.constraints(variant),
        plan.spec.seed,
    )
    return diagnosis.model_dump_json().encode()


def _predict(plan: Plan, fits: list[Fit]) -> Iterator[bytes]:
    first, sample = fits[0], plan.sample
    controls = plan.controls.only(first.learner.controls)
    held_out = plan.folds(first.repetition) == first.fold
    rows = np.flatnonzero(~held_out)
    trained, cell = plan.cells_of(rows)
    wanted, _ = plan.cells_of(np.flatnonzero(held_out))
    training = Training(
        controls=controls.take(trained),
        forbidden=first.forbidden,
        cell=cell,
        weights=sample.weights[rows],
        clusters=None if sample.clusters is None else sample.clusters[rows],
        seed=[plan.spec.seed, TRAINING_STREAM, first.repetition, first.fold],
    )
    scales = {each.target: _offset_and_unit(*plan.scales[each.target]) for each in fits}
    targets = {
        name: (plan.targets[name][rows] - offset) / unit for name, (offset, unit) in scales.items()
    }
    requests = [(f.learner.in_units_of(scales[f.target][1]), targets[f.target]) for f in fits]
    models = import_module(f"ivstack.learners.{first.learner.module}").fit(training, requests)
    pairs = sorted(first.forbidden)
    for each, model in zip(fits, models, strict=True):
        differences, rounding = double_differences(model, controls, pairs, training.seed)
        for pair in compress(pairs, differences > rounding):
            raise ProblemError(
                f"Learner '{each.learner.name}' let {quoted(pair)} interact in its fit of "
                f"'{each.target}', which voids the constraint. Install the pinned versions of "
                "ivstack's libraries.",
                500,
            )
        offset, unit = scales[each.target]
        relative = differences * unit / plan.scales[each.target][1]
        predictions = offset + unit * _at_cells(model, controls, wanted, trained)
        yield np.concatenate([relative, predictions]).astype("<f8").tobytes()


def _offset_and_unit(mean: float, spread: float) -> tuple[float, float]:
    """XGBoost works in single precision and ignores gains under 1e-6, so a target in extreme
    units is standardised. Any other stays as it is: trees amplify every change in rounding, and
    should be those that XGBoost grows on the raw column."""
    ordinary = abs(mean) < 16 * spread and 1 / 32 < spread < 1024
    return (0.0, 1.0) if ordinary else (mean, spread)


def _at_cells(model: Model, controls: Controls, wanted: Index, trained: Index) -> Vector:
    predictions = np.full(controls.values.shape[1], np.nan)
    if model.fitted is not None:
        predictions[trained] = model.fitted
    if len(new := wanted[np.isnan(predictions[wanted])]):
        predictions[new] = model.predict(controls.take(new).values)
    return predictions[wanted]
