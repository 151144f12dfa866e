"""One scenario's estimates, its learners' fit, and its verdict."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ivstack.arrays import Matrix, Vector, mean_and_spread, whitener
from ivstack.crossfit.residuals import Stacked
from ivstack.design import Design
from ivstack.design.scenarios import Scenario
from ivstack.diagnostics.verdict import Diagnosis, judge
from ivstack.inference import Effect
from ivstack.inference.covariance import Covariance
from ivstack.inference.reduced_form import Moments
from ivstack.models import pliv
from ivstack.results.arms import propensities
from ivstack.results.groups import Subgroups
from ivstack.results.quality import Yardstick, mark_poor_fits, measure_stack
from ivstack.results.rows import Estimator
from ivstack_schemas.result import (
    STACKING,
    TWO_SLS,
    Analysis,
    ConstraintCheck,
    LearnerFit,
    NuisanceFit,
    Propensities,
)


class Analyst:
    """Takes the repetitions one at a time, so that only one's residuals are in memory."""

    def __init__(
        self, design: Design, scenario: Scenario, diagnosis: Diagnosis, groups: Subgroups | None
    ) -> None:
        self._design, self._roles, self.diagnosis = design, scenario.roles, diagnosis
        self._nuisances = design.nuisances(scenario.roles)
        self._scenario, self._groups = scenario, groups
        self._yardstick: Yardstick | None = None
        identifying = design.model.identifying(scenario.roles)
        self._identifying = [name for name in identifying if name in self._nuisances]
        self._effects: dict[Estimator, list[list[Effect]]] = defaultdict(list)
        self._errors: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._weights: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._differences: dict[tuple[str, tuple[str, str]], float] = defaultdict(float)
        self.ratios: dict[str, list[float]] = defaultdict(list)
        """By estimator: the least share of the linear fit's residual variance that it left, over
        all linear combinations of the identifying columns."""

        self._propensities: Propensities | None = None
        self.take_up = np.zeros(design.sample.size)
        """Summed over the repetitions: the stack's `Moments.treatments`, if there are arms."""

        self._values = {name: target.values for name, target in design.targets.items()}
        left = {name: target.residuals for name, target in design.targets.items()}
        observed = scenario.instrument == "observed"
        if design.baseline.has_two_stage or not observed:
            dummies = design.baseline.instruments if observed else self._roles.instruments
            roles = replace(self._roles, instruments=dummies, judges=())
            linear = pliv.moments(roles, self._values, left)
            self._infer(Estimator(TWO_SLS, roles, design.spec), linear, design.linear_covariance)
        free = max(design.sample.size - design.covariance.absorbed, 1)
        inflation = (free + design.baseline.slopes) / max(free - design.baseline.slopes, 1)
        for name in self._nuisances.keys() & left.keys():  # As it would be out of fold.
            error = np.average(left[name] ** 2, weights=design.sample.weights)
            self._errors[name, TWO_SLS].append(inflation * error)
        self._linear_whitener = whitener(self._gram(left)) if self._identifying else None

    def add(self, stacks: dict[str, Stacked]) -> None:
        by_estimator: dict[str, dict[str, Vector]] = defaultdict(dict)
        for name, stacked in stacks.items():
            in_arm = self._design.in_arm(self._nuisances[name].train_on)
            weights = self._design.sample.weights * in_arm
            total = weights.sum()
            for estimator, residual in stacked.residuals.items():
                by_estimator[estimator][name] = residual
                self._errors[name, estimator].append((weights * residual) @ residual / total)
            for estimator, weight in stacked.weights.items():
                self._weights[name, estimator].append(weight)
            for key, difference in stacked.double_differences.items():
                self._differences[key] = max(self._differences[key], difference)
        known = self._design.known_residuals(self._roles)
        for estimator, left in by_estimator.items():
            scale = self._linear_whitener
            if scale is not None and all(name in left for name in self._identifying):
                relative = scale.T @ self._gram(left) @ scale
                self.ratios[estimator].append(max(np.linalg.eigvalsh(relative).min(initial=1), 0))
            if len(left) == len(stacks):
                moments = self._design.model.moments(self._roles, self._values, left | known)
                own = Estimator(estimator, self._roles, self._design.spec)
                self._infer(own, moments, self._design.covariance)
                if estimator == STACKING:
                    self._describe_stack(own, left | known, moments)

    def _describe_stack(
        self, stack: Estimator, residuals: Mapping[str, Vector], moments: Moments
    ) -> None:
        design, (first, *later) = self._design, self._effects[stack]
        if not later:
            self._yardstick = measure_stack(design, self._scenario, residuals, moments, first)
        if moments.weighting:
            self.take_up += moments.treatments[0]
            if not later:
                self._propensities = propensities(design.arms[0].column, moments.weighting)

    def finish(self) -> Analysis:
        spec, covariance = self._design.spec, self._design.covariance
        rows = [
            row for each, found in self._effects.items() for row in each.rows(found, covariance)
        ]
        errors = {key: float(np.mean(each)) for key, each in self._errors.items()}
        mark_poor_fits(rows, errors, self._yardstick)
        verdict = judge(
            self.diagnosis,
            min((float(np.median(ratios)) for ratios in self.ratios.values()), default=1),
            [row for row in rows if row.estimator == STACKING],
            spec,
        )
        for row in rows:
            if verdict.status == "collapsed":
                row.status, row.poor_fit = (
                    "collapsed" if row.estimator != TWO_SLS else row.status,
                    False,
                )
        return Analysis(
            verdict=verdict,
            estimates=rows,
            nuisances=[self._nuisance_fit(name) for name in self._nuisances],
            constraint_checks=[
                ConstraintCheck(learner=learner, pair=list(pair), max_double_difference=largest)
                for (learner, pair), largest in self._differences.items()
            ],
            propensities=self._propensities,
        )

    def _gram(self, residuals: Mapping[str, Vector]) -> Matrix:
        columns = np.array([residuals[name] for name in self._identifying])
        return (columns * self._design.sample.weights) @ columns.T

    def _nuisance_fit(self, name: str) -> NuisanceFit:
        design, nuisance = self._design, self._nuisances[name]
        weights = design.sample.weights * design.in_arm(nuisance.train_on)
        spread = mean_and_spread(design.targets[nuisance.target].within, weights)[1]

        def quality(estimator: str) -> dict[str, float]:
            mspe = np.mean(self._errors[name, estimator])
            return {"mspe": mspe, "r_squared": 1 - mspe / spread**2}

        learners = [
            LearnerFit(name=learner, weight=np.mean(shares), **quality(learner))
            for (column, learner), shares in self._weights.items()
            if column == name
        ]
        return NuisanceFit(role=nuisance.role, column=name, learners=learners, **quality(STACKING))

    def _infer(self, estimator: Estimator, moments: Moments, covariance: Covariance) -> None:
        weights = self._design.sample.weights
        self._effects[estimator].append(estimator.infer(moments, weights, covariance))
        if self._groups:
            self._groups.add(estimator, moments)
