"""Marking poor fits: each row against the stack, and the stack against a fit of our own."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ivstack.data.folds import can_train
from ivstack.design import Design
from ivstack.design.scenarios import Scenario
from ivstack.diagnostics.fit import bias, explain, is_poor
from ivstack.diagnostics.subsample import draw_rows
from ivstack.inference.moments import Moments
from ivstack.inference.score import Score
from ivstack.learners.constraints import forbidden_pairs
from ivstack.numerics.arrays import Vector
from ivstack_schemas.result import STACKING, TWO_SLS, Estimate, leading


@dataclass(frozen=True)
class Yardstick:
    error_ratios: list[float]
    biases: dict[str, float]
    """By treatment."""


def measure_stack(
    design: Design,
    scenario: Scenario,
    residuals: Mapping[str, Vector],
    moments: Moments,
    score: Score,
) -> Yardstick | None:
    sample, roles = design.sample, scenario.roles
    estimates, rows = score.estimates, draw_rows(sample, design.spec.seed)
    if not can_train(rows, sample.units):
        return None
    cells = design.cells(roles.controls)
    forbidden = forbidden_pairs(scenario.forbidden_interactions, roles.controls)
    nuisances, found, ratios = design.model.nuisances(roles), dict[str, Vector](), list[float]()
    for arm in dict.fromkeys(nuisance.train_on for nuisance in nuisances.values()):
        names = [name for name, nuisance in nuisances.items() if nuisance.train_on == arm]
        if can_train(rows[design.in_arm(arm)[rows]], sample.units):
            columns, inside = [residuals[n] for n in names], design.in_arm(arm) if arm else None
            parts, shares = explain(sample, cells, forbidden, rows, columns, inside)
            found.update(zip(names, parts, strict=True))
            ratios.extend(shares)
    values = {name: target.values[rows] for name, target in design.targets.items()}

    def mended(share: float) -> Moments:
        left = {name: each[rows] - share * found.get(name, 0) for name, each in residuals.items()}
        return design.model.moments(roles, values, left)

    biases = bias(moments, sample.weights, estimates, mended, rows)
    return Yardstick(ratios, dict(zip(roles.treatments, biases, strict=True)))


def mark_poor_fits(
    rows: list[Estimate], errors: Mapping[tuple[str, str], float], yardstick: Yardstick | None
) -> None:
    """`errors` are by nuisance and estimator."""
    stacks = {row.treatment: row for row in leading(rows)}
    for name, stack in stacks.items():
        if yardstick and stack.std_error:
            stack.poor_fit = is_poor(
                yardstick.error_ratios, yardstick.biases[name], stack.std_error
            )
    for row in (row for row in rows if row.estimator != STACKING and row.std_error):
        stack = stacks[row.treatment]
        ratios = [
            error / max(errors[name, STACKING], 1e-300)
            for (name, estimator), error in errors.items()
            if estimator == row.estimator
        ]
        shift, error = (row.estimate or 0) - (stack.estimate or 0), row.std_error or 0
        if row.estimator != TWO_SLS:  # A learner is no better than a poor stack that holds it.
            row.poor_fit = stack.poor_fit or is_poor(ratios, shift, error)
        else:  # It never set out to fit well, so only its estimate can tell against it.
            shares_bias = stack.poor_fit and abs(shift) <= 2 * error
            row.poor_fit = shares_bias or is_poor(ratios, shift, error, far=np.inf)
