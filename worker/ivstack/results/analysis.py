"""One scenario's estimates, its learners' fit, and its verdict."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ivstack.crossfit.residuals import Stacked
from ivstack.design import Design
from ivstack.design.scenarios import Scenario
from ivstack.diagnostics.verdict import Diagnosis, verdict_of
from ivstack.inference.moments import Moments
from ivstack.inference.score import Score
from ivstack.numerics.arrays import Vector
from ivstack.results.levels import Levels
from ivstack.results.nuisances import NuisanceLog
from ivstack.results.quality import Yardstick, mark_poor_fits, measure_stack
from ivstack.results.rows import Estimator
from ivstack.results.stage import Stage, collapse
from ivstack_schemas.result import STACKING, TWO_SLS, leading


class Analyst:
    """Takes the repetitions one at a time, so that only one's residuals are in memory."""

    def __init__(
        self, design: Design, scenario: Scenario, diagnosis: Diagnosis, levels: Levels | None
    ) -> None:
        self._design, self._scenario, self._diagnosis = design, scenario, diagnosis
        self._stage, self._levels = Stage(design), levels
        self._log, self._treatments = NuisanceLog(design, scenario.roles), 0 * design.sample.weights
        self._first: Moments | None = None
        self._yardstick: Yardstick | None = None
        roles = scenario.roles
        if scenario.instrument == "observed":
            roles = replace(roles, instruments=design.screening.instruments)
        if design.screening.has_two_stage or scenario.instrument == "placebo":
            left = {name: target.residuals for name, target in design.targets.items()}
            linear = Estimator(TWO_SLS, roles.instruments, roles.instruments)
            self._solve(linear, roles.regression(left))

    def add(self, stacks: dict[str, Stacked]) -> None:
        design, roles = self._design, self._scenario.roles
        by_estimator: dict[str, dict[str, Vector]] = defaultdict(dict)
        for name, stacked in stacks.items():
            for estimator, residual in stacked.residuals.items():
                by_estimator[estimator][name] = residual
        self._log.add(stacks, by_estimator)
        values = {name: target.values for name, target in design.targets.items()}
        names = design.model.instrument_names(roles), roles.instruments or roles.treatments
        for estimator, left in by_estimator.items():
            if len(left) == len(stacks):
                moments = design.model.moments(roles, values, left)
                score = self._solve(Estimator(estimator, *names), moments)
                if estimator == STACKING:
                    self._treatments += moments.treatments[0]
                    if score and not self._first:
                        self._yardstick = measure_stack(
                            design, self._scenario, left, moments, score
                        )
                    self._first = self._first or moments

    @property
    def missed(self) -> float:
        """The share of the stack's residual of the source that the probe explained."""
        left = np.median(self._log.ratios.get(STACKING, self._diagnosis.ratio))
        return 1 - self._diagnosis.ratio / max(float(left), 1e-12)

    def finish(self) -> dict[str, Any]:
        """The fields of its `Analysis`, and those that only the posted job reports."""
        rows, model = self._stage.rows(), self._design.model
        mark_poor_fits(rows, self._log.errors(), self._yardstick)
        left = min((float(np.median(ratios)) for ratios in self._log.ratios.values()), default=1)
        verdict = verdict_of(self._diagnosis, left, headline := leading(rows), model)
        if verdict.status == "collapsed":
            collapse(rows)
            headline = []
        assert self._first
        found = {"verdict": verdict, "estimates": rows, "headline": headline or None}
        return (
            found | self._log.sections() | model.sections(self._first, self._treatments, headline)
        )

    def _solve(self, estimator: Estimator, moments: Moments) -> Score | None:
        if self._levels:
            self._levels.add(estimator, moments)
        return self._stage.add(estimator, moments)
