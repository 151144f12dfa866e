"""Running one step of a plan."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import compress

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from ivstack.arrays import Index, Vector, renumber
from ivstack.crossfit.outputs import Fitted, encode
from ivstack.crossfit.plan import Fit, Plan, Probe, Task
from ivstack.data.cells import Controls
from ivstack.data.folds import TRAINING_STREAM
from ivstack.design import Design
from ivstack.diagnostics.probe.diagnosis import diagnose
from ivstack.diagnostics.proof import Proof
from ivstack.diagnostics.verdict import Diagnosis
from ivstack.learners import KINDS
from ivstack.learners.base import Predictor, Training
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


def run_step(plan: Plan, tasks: Sequence[Task]) -> dict[Task, bytes]:
    """The encoded outputs of `tasks`, which are all or some of one step."""
    outputs: dict[Task, bytes] = {
        task: encode(_probe(plan.design, task)) for task in tasks if isinstance(task, Probe)
    }
    if fits := [task for task in tasks if isinstance(task, Fit)]:
        outputs.update(zip(fits, map(encode, _fit(plan, fits)), strict=True))
    return outputs


def _probe(design: Design, probe: Probe) -> Diagnosis:
    return diagnose(
        design.sample,
        design.cells(design.spec.controls),
        {name: design.targets[name].values for name in probe.targets},
        probe.forbidden_interactions,
        design.spec.seed,
    )


def _fit(plan: Plan, fits: list[Fit]) -> Iterator[Fitted]:
    first, design, sample = fits[0], plan.design, plan.design.sample
    cells, split = design.cells(first.nuisance.features), plan.splits[first.repetition][first.split]
    controls = cells.controls.only(first.learner.controls)
    rows = split.train[design.in_arm(first.nuisance.train_on)[split.train]]
    trained, cell = renumber(cells.cell[rows])
    points = design.points(first.nuisance.features)
    wanted, _ = renumber(points.point[split.test])
    training = Training(
        controls=controls.take(trained),
        forbidden=first.forbidden,
        cell=cell,
        weights=sample.weights[rows],
        units=None if sample.units is None else sample.units[rows],
        effects=[effect.level[rows] for effect in sample.effects],
        seed=[design.spec.seed, TRAINING_STREAM, first.repetition, first.split],
    )
    names = [fit.nuisance.target for fit in fits]
    scales = {name: _offset_and_unit(*design.scales[name]) for name in names}
    targets = {
        name: (design.targets[name].within[rows] - offset) / unit
        for name, (offset, unit) in scales.items()
    }
    predictors: dict[Fit, Predictor] = {}
    for kind in dict.fromkeys(KINDS[fit.learner.kind] for fit in fits):
        own = {fit: fit.nuisance.target for fit in fits if KINDS[fit.learner.kind] is kind}
        requests = [(f.learner.in_units_of(scales[n][1]), targets[n]) for f, n in own.items()]
        predictors.update(zip(own, kind.fit(training, requests), strict=True))
    pairs = sorted(first.forbidden)
    proof = Proof(controls, pairs, training.seed)
    # The within loss leaves free whatever the effects determine, and that differs from fold to
    # fold. So it is taken out of each fold's function, over all rows.
    cells_wanted = _Cells(controls, np.arange(controls.size) if sample.effects else wanted, trained)
    for fit, name in zip(fits, names, strict=True):
        differences, rounding = proof.double_differences(predictors[fit])
        for pair in compress(pairs, differences > rounding):
            raise ProblemError(
                "constraint_broken",
                f"Learner '{fit.learner.name}' let {quoted(pair)} interact in its fit of "
                f"'{name}', which voids the constraint. Install the pinned versions of "
                "ivstack's libraries.",
                500,
            )
        offset, unit = scales[name]
        predictions = cells_wanted.predict(predictors[fit])
        if sample.effects:
            predictions = points.absorb_cells(predictions)[wanted]
        yield Fitted(differences * unit / design.scales[name][1], offset + unit * predictions)


def _offset_and_unit(mean: float, spread: float) -> tuple[float, float]:
    """XGBoost works in single precision and ignores gains under 1e-6, so a target in extreme
    units is standardised. Any other stays as it is: trees amplify every change in rounding, and
    should be those that XGBoost grows on the raw column."""
    ordinary = abs(mean) < 16 * spread and 1 / 32 < spread < 1024
    return (0.0, 1.0) if ordinary else (mean, spread)


class _Cells:
    """The cells to predict. Those that training has left a fit of are not predicted again."""

    def __init__(self, controls: Controls, wanted: Index, trained: Index) -> None:
        self._size, self._wanted, self._trained = controls.size, wanted, trained
        self._new = wanted[~np.isin(wanted, trained, kind="table")]
        self._values = cache(lambda new: controls.take(self._new if new else wanted).values)

    def predict(self, predictor: Predictor) -> Vector:
        if predictor.fitted is None:
            return predictor.predict(self._values(False))
        predictions = np.empty(self._size)
        predictions[self._trained] = predictor.fitted
        if len(self._new):
            predictions[self._new] = predictor.predict(self._values(True))
        return predictions[self._wanted]
