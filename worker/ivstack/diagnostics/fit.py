"""Whether a fit is too poor for its estimate to be relied on.

A learner's errors bias its estimate only through their product, so a worse fit alone is no
reason: it must be far worse, or have moved the estimate.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ivstack.data.cells import Cells
from ivstack.data.sample import Sample
from ivstack.inference.moments import Moments
from ivstack.learners import spline
from ivstack.learners.base import Training
from ivstack.learners.constraints import Pairs
from ivstack.numerics.arrays import Index, Mask, Matrix, Vector, renumber
from ivstack.thresholds import FAR_WORSE, MOVED, WORSE
from ivstack_schemas.learners import SplineTerms


def is_poor(
    error_ratios: Sequence[float], shift: float, std_error: float, far: float = FAR_WORSE
) -> bool:
    """Against a better fit: its error over that one's for each nuisance, and the estimates' gap."""
    worst = max(error_ratios)
    return bool(worst > far or (worst > WORSE and abs(shift) > MOVED * std_error))


def explain(
    sample: Sample,
    cells: Cells,
    forbidden: Pairs,
    rows: Index,
    columns: Sequence[Vector],
    arm: Mask | None = None,
) -> tuple[Matrix, Vector]:
    """The yardstick: what a spline finds in each of `columns` on `rows`, and each one's variance
    over what it leaves in cross-validation. Given an `arm`, it learns from those rows alone."""
    wanted, rows = rows, rows if arm is None else rows[arm[rows]]
    used, cell = renumber(cells.cell[rows])
    training = Training(
        controls=cells.controls.take(used),
        forbidden=forbidden,
        cell=cell,
        weights=sample.weights[rows],
        units=None if sample.units is None else sample.units[rows],
        seed=[0],
        fixed_effects=[effect.level[rows] for effect in sample.fixed_effects],
    )
    points, weights = training.points, training.weights
    targets = [points.absorb(column[rows]) for column in columns]
    targets = [target - np.average(target, weights=weights) for target in targets]
    fits = spline.smooth(
        training, spline.sized(SplineTerms(), len(rows), cells.controls.columns), targets
    )
    if arm is None:
        found = [points.absorb_cells(fit.at(training))[points.point] for fit, _ in fits]
    else:
        found = [fit.predict(cells.controls.take(cells.cell[wanted]).values) for fit, _ in fits]
    ratios = [
        weights @ y**2 / max(error, 1e-300) for y, (_, error) in zip(targets, fits, strict=True)
    ]
    return np.array(found), np.array(ratios)


def bias(
    moments: Moments,
    weights: Vector,
    estimates: Vector,
    mended: Callable[[float], Moments],
    rows: Index,
) -> Vector:
    """What the missed parts of the residuals add to the estimates. `mended(t)` gives the moments
    on `rows` with the share t of those parts taken out. Only its term in t² is bias: an orthogonal
    moment's term in t is noise."""
    weighted = moments.instruments * weights / weights.sum()
    first = weighted @ moments.treatments.T
    fitted = np.linalg.lstsq(weighted @ moments.instruments.T, first)[0].T
    shares = weights[rows] / weights[rows].sum()
    none, half, whole = (
        each.instruments @ (shares * (each.outcome - estimates @ each.treatments))
        for each in map(mended, (0, 0.5, 1))
    )
    return np.linalg.lstsq(fitted @ first, 2 * fitted @ (none - 2 * half + whole))[0]
