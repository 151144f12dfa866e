"""One variant of a job: its estimates, its learners' fit, and its verdict."""

from collections import defaultdict

import numpy as np

from ivstack.arrays import Matrix, Vector, whitener
from ivstack.inference.reduced_form import Residuals
from ivstack.inference.rows import Split, infer, summarize
from ivstack.plan import Outputs, Plan, Variant
from ivstack.residuals import Target
from ivstack.verdict import Diagnosis, judge
from ivstack_schemas.result import (
    STACKING,
    TWO_SLS,
    Analysis,
    ConstraintCheck,
    LearnerFit,
    Nuisance,
)


class Analyst:
    """Takes the splits one at a time, so that only one's residuals are in memory."""

    def __init__(self, plan: Plan, variant: Variant, outputs: Outputs) -> None:
        self._plan = plan
        self.columns = plan.columns(variant)
        self._instruments = plan.instruments[variant.instrument]
        self.diagnosis = Diagnosis.model_validate_json(outputs(variant))
        self._splits: dict[str, list[list[Split]]] = defaultdict(list)
        self._errors: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._weights: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._differences: dict[tuple[str, tuple[str, str]], float] = defaultdict(float)
        self.ratios: dict[str, list[float]] = defaultdict(list)
        """By estimator: the least share of the linear fit's residual variance that it left, over
        all linear combinations of the instruments."""

        linear = plan.linear.residuals([plan.targets[name] for _, name in self.columns])
        self._infer(TWO_SLS, list(linear), plan.linear.rank)
        self._linear_whitener = whitener(self._gram(linear[-len(self._instruments) :]))

    def add(self, targets: dict[str, Target]) -> None:
        for name, target in targets.items():
            for estimator, residual in target.residuals.items():
                error = float(self._plan.sample.weights @ residual**2) / len(residual)
                self._errors[name, estimator].append(error)
            for estimator, weight in target.weights.items():
                self._weights[name, estimator].append(weight)
            for key, difference in target.double_differences.items():
                self._differences[key] = max(self._differences[key], difference)
        for estimator in targets[self._instruments[0]].residuals:
            left = np.array([targets[name].residuals[estimator] for name in self._instruments])
            relative = self._linear_whitener.T @ self._gram(left) @ self._linear_whitener
            self.ratios[estimator].append(max(np.linalg.eigvalsh(relative).min(initial=1), 0))
            if all(estimator in target.residuals for target in targets.values()):
                self._infer(estimator, [each.residuals[estimator] for each in targets.values()])

    def finish(self) -> Analysis:
        spec = self._plan.spec
        rows = [
            summarize(estimator, name, [split[at] for split in splits], spec.confidence_level)
            for estimator, splits in self._splits.items()
            for at, name in enumerate(spec.treatments)
        ]
        verdict = judge(
            self.diagnosis,
            min(float(np.median(ratios)) for ratios in self.ratios.values()),
            [row for row in rows if row.estimator == STACKING],
            spec.controls,
        )
        for row in rows:
            if verdict.status == "collapsed" and row.estimator != TWO_SLS:
                row.status = "collapsed"
        return Analysis(
            verdict=verdict,
            estimates=rows,
            nuisances=[
                Nuisance(
                    role=role,
                    column=name,
                    learners=[
                        LearnerFit(
                            name=learner, weight=np.mean(weights), **self._fit(name, learner)
                        )
                        for (column, learner), weights in self._weights.items()
                        if column == name
                    ],
                    **self._fit(name, STACKING),
                )
                for role, name in self.columns
            ],
            constraint_checks=[
                ConstraintCheck(learner=learner, pair=list(pair), max_double_difference=largest)
                for (learner, pair), largest in self._differences.items()
            ],
        )

    def _gram(self, columns: Matrix) -> Matrix:
        return (columns * self._plan.sample.weights) @ columns.T

    def _fit(self, column: str, estimator: str) -> dict[str, float]:
        mspe = float(np.mean(self._errors[column, estimator]))
        return {"mspe": mspe, "r_squared": 1 - mspe / self._plan.scales[column][1] ** 2}

    def _infer(self, estimator: str, columns: list[Vector], absorbed: int = 1) -> None:
        sample, first = self._plan.sample, len(columns) - len(self._instruments)
        residuals = Residuals(
            outcome=columns[0],
            treatments=np.array(columns[1:first]),
            instruments=np.array(columns[first:]),
            weights=sample.weights,
            clusters=sample.clusters,
            absorbed=absorbed,
        )
        level = self._plan.spec.confidence_level
        self._splits[estimator].append(infer(residuals, self._instruments, level))
