"""The final stage, which is the same for the whole sample and for each subgroup."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ivstack.analyses.subgroups import Subgroup
from ivstack.design import Design
from ivstack.diagnostics.verdict import row_status
from ivstack.inference.moments import Moments
from ivstack.inference.score import Score
from ivstack.inference.variances import Variance
from ivstack.numerics.arrays import Vector
from ivstack.results.rows import Estimator, Finding, pooled_row
from ivstack.thresholds import LEVEL, MOVED
from ivstack_schemas.result import BALANCED, TWO_SLS, Estimate, leading


class Stage:
    """In each repetition, the balanced row must come before the learners' rows."""

    def __init__(self, design: Design, part: Subgroup | None = None) -> None:
        self._design, self.part = design, part
        self._findings: dict[str, list[list[Finding]]] = defaultdict(list)
        """By estimator, repetition and treatment."""
        self._gaps: dict[str, list[Vector]] = defaultdict(list)
        """Likewise: the distance from the balanced estimate, over what chance would give."""
        self._linear: Score | None = None
        self.balanced: Score | None = None
        """That of the latest repetition."""

    def add(self, estimator: Estimator, moments: Moments | None) -> None:
        """Solves one repetition. The `moments` are those of its own rows, if it has enough."""
        spec, name = self._design.spec, estimator.name
        score, findings = None, [estimator.undefined() for _ in spec.treatments]
        if moments:
            weights, level = (self.part or self._design.sample).weights, spec.confidence_level
            variance = replace(self._variance(name), adjusted=moments.adjusted is not None)
            score, findings = estimator.solve(moments, weights, variance, level)
        named = zip(findings, spec.treatments, strict=True)
        self._findings[name].append([f | {"estimator": name, "treatment": d} for f, d in named])
        if name == TWO_SLS:
            self._linear = score
        elif name == BALANCED:
            self.balanced = score
            self._compare(TWO_SLS, self._linear)
        else:
            self._compare(name, score)

    @property
    def latest_errors(self) -> Vector:
        """The standard errors of `balanced`."""
        return np.array([each["std_error"] for each in self._findings[BALANCED][-1]])

    def _compare(self, name: str, score: Score | None) -> None:
        """Hausman's test, from the difference of the rows' parts in the two estimates."""
        if score and self.balanced:
            variances = self._variance(BALANCED).meat(score.parts - self.balanced.parts).diagonal()
            gaps = np.abs(score.estimates - self.balanced.estimates)
            self._gaps[name].append(gaps / np.sqrt(np.maximum(variances, 1e-300)))

    def rows(self) -> list[Estimate]:
        rows, design = [], self._design
        for name in sorted(self._findings, key=BALANCED.__eq__):
            for findings in zip(*self._findings[name], strict=True):
                rows.append(row := pooled_row(findings, design.spec.confidence_level))
                row.status = row_status(row, self._variance(name), design.model)
        for at, headline in enumerate(leading(rows)):
            for row in rows[at :: len(design.spec.treatments)]:
                if (gaps := self._gaps[row.estimator]) and row.std_error and headline.std_error:
                    moved = abs((row.estimate or 0) - (headline.estimate or 0)) / row.std_error
                    beyond_chance = np.median(gaps, axis=0)[at] > ndtri(1 - LEVEL / 2)
                    row.poor_fit = bool(moved > MOVED and beyond_chance)
        return rows

    def _variance(self, estimator: str) -> Variance:
        """A subgroup's 2SLS spends nothing on the controls, whose slopes come from all rows."""
        variance = (self.part or self._design).variance
        if estimator != TWO_SLS:
            return variance
        own = variance.for_regression(variance.absorbed)
        return own if self.part else self._design.linear_variance


def collapse(rows: list[Estimate]) -> None:
    """Linear controls cannot rebuild the instrument, so 2SLS keeps its status."""
    for row in rows:
        row.status, row.poor_fit = row.status if row.estimator == TWO_SLS else "collapsed", False
