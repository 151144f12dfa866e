"""Each level's effect, from the moments of the job's one cross-fit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from ivstack.arrays import Index, Matrix
from ivstack.data.effects import coefficients
from ivstack.design import Design
from ivstack.diagnostics.verdict import COLLAPSED, Diagnosis
from ivstack.inference import Effect, undefined
from ivstack.inference.absorption import Absorber
from ivstack.inference.covariance import Covariance
from ivstack.inference.equality import equality_test
from ivstack.inference.rank import independent, triangle_of
from ivstack.inference.reduced_form import Moments, ReducedForm
from ivstack.inference.two_stage import is_defined
from ivstack.results.rows import Estimator
from ivstack_schemas.problem import quoted
from ivstack_schemas.result import STACKING, TWO_SLS, Analysis, Groups, Level

IMBALANCE = 0.001
"""The p-value under which the levels are taken to predict what the controls leave."""


class Subgroups:
    def __init__(self, design: Design, diagnose: Callable[[int], Diagnosis]) -> None:
        sample, spec = design.sample, design.spec
        assert sample.groups
        self._design, self._values = design, sample.groups.values
        # Where the learners can know the level, its residuals have mean zero already.
        self._known = spec.by in sample.absorbed or sample.groups.follow_from(
            sample.values[name] for name in spec.controls
        )
        self._levels = [
            _Level(design, np.flatnonzero(design.in_level(at)), self._known, diagnose(at))
            for at in range(len(self._values))
        ]
        self._tests: list[float] = []
        self._confounded = False

    def add(self, estimator: Estimator, moments: Moments) -> None:
        own = [level.add(estimator, moments) for level in self._levels]
        if estimator.name != STACKING:
            return
        if not (self._known or self._tests):
            arms = moments.weighting
            left = (arms.arm - arms.propensity)[None] if arms else moments.instruments
            least = min(level.balance(left) for level in self._levels)
            self._confounded = least < IMBALANCE / len(left) / len(own)
        forms = [
            (level.rows, ReducedForm(each, level.weights, level.covariance))
            for level, each in zip(self._levels, own, strict=True)
            if each and not level.collapsed
        ]
        defined = [(rows, form) for rows, form in forms if is_defined(form)]
        self._tests.append(equality_test(defined, self._design.covariance))

    def finish(self, main: Analysis) -> Groups:
        collapsed, levels = main.verdict.status == "collapsed", []
        for value, level in zip(self._values, self._levels, strict=True):
            rows = [
                row
                for estimator, effects in level.effects.items()
                for row in estimator.rows(effects, level.covariance)
            ]
            for row, overall in zip(rows, main.estimates, strict=True):
                row.poor_fit = overall.poor_fit or self._confounded
                if level.collapsed or (collapsed and row.estimator != TWO_SLS):
                    row.status, row.poor_fit = "collapsed", False
            clusters = level.covariance.units if level.covariance.clusters else None
            levels.append(
                Level(value=value, rows=len(level.rows), clusters=clusters, estimates=rows)
            )
        p_value = None if collapsed else np.median(self._tests)
        return Groups(column=self._design.spec.by, p_value=p_value, levels=levels)

    def cautions(self, groups: Groups) -> Iterator[str]:
        source = self._design.spec.traits.source
        if self._confounded:
            yield (
                f"Do not rely on the effects by '{groups.column}': it predicts the {source} beyond "
                "the controls. Add it to them."
            )
        if none := [x.value for x in groups.levels if all(r.estimate is None for r in x.estimates)]:
            yield (
                f"There is no estimate where '{groups.column}' is {quoted(none)}: a level needs "
                f"several rows and clusters, among which the {source} varies."
            )


class _Level:
    """Fixed effects are taken out again within it, or other levels' effects would leak in."""

    def __init__(self, design: Design, rows: Index, known: bool, diagnosis: Diagnosis) -> None:
        sample, traits = design.sample, design.spec.traits
        self._design, self._intercept = design, not known
        self.rows, self.weights = rows, sample.weights[rows]
        effects = [effect.take(rows) for effect in sample.effects]
        self._absorber = Absorber([e.level for e in effects], self.weights) if effects else None
        covariance = design.covariance.take(rows, 0)
        spent = 0 if traits.has_arms else coefficients(effects, covariance.clusters)
        self.covariance: Covariance = replace(covariance, absorbed=spent)
        self.collapsed = diagnosis.ratio < COLLAPSED
        self.effects: dict[Estimator, list[list[Effect]]] = defaultdict(list)
        self._live: dict[tuple[str, ...], list[int]] = {}

    def add(self, estimator: Estimator, moments: Moments) -> Moments | None:
        """Its own moments, if it has enough to estimate from."""
        spec, own = self._design.spec, moments.take(self.rows)
        sources = estimator.sources
        if not (
            self.covariance.units > 1
            and len(self.rows) > self.covariance.absorbed + len(own.instruments)
            and len(self._varying(spec.treatments)) == len(spec.treatments)
            and self._varying(sources)
        ):
            self.effects[estimator].append(undefined(own, spec.traits.instrumented))
            return None
        if not own.weighting:
            instruments = self._within(own.instruments)
            if not estimator.learns:  # What is left of a constant one is pure error.
                instruments *= np.isin(np.arange(len(sources)), self._varying(sources))[:, None]
            outcome, treatments = self._within(own.outcome[None])[0], self._within(own.treatments)
            own = Moments(outcome, treatments, instruments, None, self._intercept, own.echoes)
        self.effects[estimator].append(estimator.infer(own, self.weights, self.covariance))
        return own

    def balance(self, residuals: Matrix) -> float:
        """The least p-value of their means being zero here."""
        if self.covariance.units < 2:
            return 1
        own = residuals[:, self.rows]
        means = np.average(own, axis=1, weights=self.weights)
        scores = (own - means[:, None]) * self.weights / self.weights.sum()
        errors = np.sqrt(np.diag(replace(self.covariance, absorbed=1).of_sums(scores, 0)))
        return 2 * stdtr(self.covariance.units - 1, -np.max(np.abs(means) / (errors + 1e-300)))

    def _within(self, columns: Matrix) -> Matrix:
        absorber = self._absorber
        return np.array([absorber.residuals(each) for each in columns]) if absorber else columns

    def _varying(self, names: Sequence[str]) -> list[int]:
        """The positions of the columns that neither the effects nor earlier ones determine here."""
        if (key := tuple(names)) not in self._live:
            raw = np.array([self._design.targets[name].values[self.rows] for name in names])
            raw -= raw[:, :1].copy()
            left = self._within(raw - raw.mean(axis=1, keepdims=True))
            self._live[key] = independent(triangle_of(left), 1e-8 * np.linalg.norm(raw, axis=1))[0]
        return self._live[key]
