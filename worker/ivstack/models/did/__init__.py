"""Difference in differences with a staggered start (Callaway and Sant'Anna 2021).

A cohort's effect in a period is its change since its last untreated period, less that of the units
that are still untreated. θ is the mean of those effects over the treated rows. With controls, each
comparison is an effect on the treated, as in `att`. Two fits serve them all: the path of the
untreated outcome, and the hazard of starting.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ivstack.balancing.basis import Basis
from ivstack.balancing.search import Confounded
from ivstack.data.absorbing import Absorbing
from ivstack.data.columns import label
from ivstack.data.dates import iso
from ivstack.data.groups import as_value
from ivstack.data.naming import unused
from ivstack.data.selection import Selection
from ivstack.inference.moments import Moments, Refitted
from ivstack.inference.variances import Variance, variance_of
from ivstack.models.base import Arm, Columns, Nuisance, Roles, Wording
from ivstack.models.comparison import Comparison, refusal
from ivstack.models.did import verdict
from ivstack.models.did.contrast import Adjustment
from ivstack.models.did.effects import effects
from ivstack.models.did.events import EventStudy
from ivstack.models.did.panel import Panel
from ivstack.models.did.rows import staggered_rows
from ivstack.models.did.two_way import two_way
from ivstack.numerics.arrays import Index, Mask, Rows, Vector, means_by, sums
from ivstack.thresholds import EXTREME
from ivstack_schemas.result import TWFE, Estimate, Result
from ivstack_schemas.spec import Spec


class Staggered(Comparison):
    wording = Wording(
        "difference in differences, after Callaway and Sant'Anna",
        effect_of="In the treated rows,",
        variation="the comparison of treated with untreated units",
        least_squares="Two-way fixed effects",
        weakness=("the trends differ before treatment",),
    )
    needs, has_propensities = ("unit", "time"), True

    @classmethod
    def completed(cls, spec: Spec) -> Spec:
        spec = super().completed(spec)
        return (
            spec
            if spec.cluster or spec.variance_columns
            else spec.model_copy(update={"cluster": spec.unit})
        )

    @classmethod
    def check_options(cls, spec: Spec) -> None:
        super().check_options(spec)
        if len(spec.cluster_names) != 1:
            field = "cluster" if spec.cluster else "variance"
            raise refusal(spec, "clusters by the unit, or by one coarser column", field)

    @classmethod
    def absorb(cls, chosen: Selection, spec: Spec) -> Absorbing:
        return staggered_rows(chosen, spec), []

    @cached_property
    def _times(self) -> tuple[Index, Vector]:
        return pd.factorize(self.sample.values[str(self.spec.time)], sort=True)

    @cached_property
    def _panel(self) -> Panel:
        sample = self.sample
        unit = pd.factorize(sample.labelled[str(self.spec.unit)])[0]
        treated = sample.values[self.spec.treatments[0]]
        return Panel(unit, self._times[0], treated == 1, sample.weights, sample.clusters[0])

    def check_sample(self) -> None:
        panel, outcome = self._panel, self.sample.values[self.spec.outcome]
        if next(panel.blocks(with_earlier=False), None) is None:
            reason = (
                "needs units that are still untreated while others are treated, and there are none"
            )
            raise refusal(self.spec, reason, "treatments")
        if (outcome == outcome[panel.example][panel.unit]).all():
            reason = f"compares changes, and '{self.spec.outcome}' never changes within a unit"
            raise refusal(self.spec, reason, "outcome")

    def defaults(self) -> dict[str, Any]:
        return {"trim": EXTREME} if self.spec.trim is None and self.spec.is_learned else {}

    @property
    def learning_share(self) -> float:
        return float(np.sum(self._panel.base >= 0) / self.sample.size)

    def linear_terms(self, controls: int) -> int:
        return self._panel.shape[0] - 1

    def result_lines(self) -> int:
        return (len(self._panel.bases) + 6) * self._panel.shape[0]

    def _name(self, words: str) -> str:
        return unused(words, self.sample.values)

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        features = *roles.controls, str(self.spec.time)
        path, starts = self._name(f"change in {roles.outcome}"), self._name("starts next")
        return {
            path: Nuisance("outcome", path, features, Arm(roles.treatments[0], 0)),
            starts: Nuisance(
                "treatment", starts, features, Arm(self._name("at risk"), 1), "probability"
            ),
        }

    @cached_property
    def _risks(self) -> tuple[Mask, Mask]:
        """The rows after which a unit starts, and all those after which it might have."""
        panel = self._panel
        starts = panel.base[panel.unit] == panel.period
        return starts, ~panel.treated & np.isin(panel.period, panel.bases)

    def made_columns(self, residuals: Columns) -> Columns:
        if not self.spec.is_learned:
            return {}
        panel, outcome = self._panel, self.sample.values[self.spec.outcome]
        first = panel.wide(outcome)[panel.seen.argmax(axis=0), np.arange(panel.shape[1])]
        change = outcome - first[panel.unit]
        change -= means_by(
            panel.period, change, panel.row_weights * np.where(panel.treated, 1e-9, 1)
        )
        names = [
            *self.nuisances(Roles(self.spec.outcome, (*self.spec.treatments,), (), ())),
            self._name("at risk"),
        ]
        return dict(zip(names, [change, *(1.0 * each for each in self._risks)], strict=True))

    def confounded(self, roles: Roles, values: Columns) -> Confounded:
        """Each unit's time under treatment, and its outcome's trend."""
        panel, ones = self._panel, np.ones(self.sample.size)
        time = panel.period - means_by(panel.unit, panel.period.astype(float), ones)
        trend = sums(panel.unit, time * values[next(iter(self.nuisances(roles)))]) / (
            sums(panel.unit, time**2) + 1e-9
        )
        return Confounded(
            [means_by(panel.unit, panel.treated.astype(float), ones)],
            [trend[panel.unit]],
            units=panel.example,
        )

    def _fitted(self, roles: Roles, values: Columns, residuals: Columns) -> Adjustment:
        if not residuals:
            return Adjustment()
        panel, (starts, at_risk) = self._panel, map(self._panel.wide, self._risks)
        path, chance = (
            panel.wide(values[name] - residuals[name]) for name in self.nuisances(roles)
        )
        hazards = np.zeros(panel.shape)
        for base in panel.bases:  # Each period's mean is made its share of starters.
            weights = panel.weights * at_risk[base]
            share = np.clip(np.average(starts[base], weights=weights), 1e-9, 1 - 1e-9)
            odds = logit(np.clip(chance[base], 1e-6, 1 - 1e-6))
            for _ in range(10):
                odds += logit(share) - logit(np.average(expit(odds), weights=weights))
            hazards[base] = np.where(panel.seen[base], expit(odds), share)
        return Adjustment(path, hazards, trim=self.spec.trim or 0)

    def moments(self, roles: Roles, values: Columns, residuals: Columns) -> Moments:
        return self._moments(
            self._panel, values[roles.outcome], self._fitted(roles, values, residuals)
        )

    def balanced(
        self, basis: Basis, rows: Rows, roles: Roles, values: Columns, residuals: Columns
    ) -> Moments:
        panel = self._panel
        outcome = values[roles.outcome]
        by = self._fitted(roles, values, residuals)
        if not isinstance(rows, slice):
            panel, outcome, by = panel.take(rows), outcome[rows], _within(by, panel, rows)
        if basis.width > 1:
            terms = basis.at(panel.example)
            terms -= terms.mean(axis=1, keepdims=True)
            terms /= np.maximum(terms.std(axis=1, keepdims=True), 1e-12)
            terms[0] = 1
            by = replace(
                by, terms=terms, needed=basis.width - basis.padding, linear=len(basis.conditioner)
            )
        return self._moments(panel, outcome, by, in_full=True)

    def _moments(
        self, panel: Panel, outcome: Vector, by: Adjustment, in_full: bool = False
    ) -> Moments:
        def refit(rows: Index) -> Moments:
            return self._moments(panel.take(rows), outcome[rows], _within(by, panel, rows), in_full)

        found = effects(panel, outcome, by, in_full)
        if not found.leaning.any():
            return Refitted.undefined(len(outcome), refit)
        support = variance_of(len(outcome), [panel.row_clusters], 0).support(found.leaning)
        counted = found.moments.treatments[0] > 0
        timing: dict[str, Any] = {
            "treated_clusters": len(np.unique(panel.clusters[panel.wide(counted).any(axis=0)])),
            "rows_without_peers": int(panel.treated.sum() - counted.sum()),
        }
        study = found.events and EventStudy(found.events, panel.clusters, by.terms is not None)
        details = {"timing": timing | {"pretrend": study and study.pretrend}}

        def sections(variance: Variance, level: float) -> dict[str, Any]:
            cells = sorted(found.cells, key=lambda cell: (cell["cohort"], cell["time"]))
            spell = iso if self.spec.time in self.sample.dates else lambda x: as_value(label(x))
            times = list(map(spell, self._times[1]))
            named = [
                cell | {name: times[cell[name]] for name in ("cohort", "time")} for cell in cells
            ]
            return {"event_study": study.lines(level) if study else [], "cohort_effects": named}

        return Refitted(
            **vars(replace(found.moments, freedom=np.array([max(support - 1, 1)]))),
            refit=refit,
            found=details | ({} if by.terms is by.hazards is None else {"overlap": found.overlap}),
            exhibit=sections,
            leaning=found.leaning,
        )

    def linear_row(self, basis: Basis) -> tuple[str, Moments]:
        return TWFE, two_way(self._panel, self.sample.values[self.spec.outcome])

    @classmethod
    def flaw(cls, row: Estimate, spec: Spec) -> str | None:
        return verdict.flaw(row, spec)

    def assurance(self, row: Estimate) -> str:
        return verdict.assurance(row)

    def cautions(self, result: Result) -> Iterator[str]:
        return verdict.cautions(result)


def _within(by: Adjustment, panel: Panel, rows: Index) -> Adjustment:
    units = np.unique(panel.unit[rows])
    held: dict[str, Any] = {
        name: x.take(units, 1) for name, x in vars(by).items() if isinstance(x, np.ndarray)
    }
    return replace(by, **held)


MODEL = Staggered
