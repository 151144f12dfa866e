"""The final stage, which is the same for the whole sample and for each subgroup."""

from collections import defaultdict

from ivstack.analyses.subgroups import Subgroup
from ivstack.design import Design
from ivstack.diagnostics.verdict import row_status
from ivstack.inference.moments import Moments
from ivstack.inference.score import Score
from ivstack.inference.variances import Variance
from ivstack.results.rows import Estimator, Finding, pooled_row
from ivstack_schemas.result import TWO_SLS, Estimate


class Stage:
    def __init__(self, design: Design, subgroup: Subgroup | None = None) -> None:
        self._design, self._subgroup = design, subgroup
        self.findings: dict[str, list[list[Finding]]] = defaultdict(list)
        """By estimator, repetition and treatment."""

    def add(self, estimator: Estimator, moments: Moments) -> Score | None:
        """Solves one repetition, from the moments of the whole sample."""
        spec, part, name = self._design.spec, self._subgroup, estimator.name
        own = part.take(moments, estimator.instruments, estimator.sources) if part else moments
        score, findings = None, [estimator.undefined() for _ in spec.treatments]
        if own:
            weights, level = (part or self._design.sample).weights, spec.confidence_level
            score, findings = estimator.solve(own, weights, self._variance(name), level)
        named = zip(findings, spec.treatments, strict=True)
        self.findings[name].append([f | {"estimator": name, "treatment": d} for f, d in named])
        return score

    def rows(self) -> list[Estimate]:
        rows, design = [], self._design
        for name, repetitions in self.findings.items():
            for findings in zip(*repetitions, strict=True):
                row = pooled_row(findings, self._variance(name), design.spec.confidence_level)
                row.status = row_status(row, self._variance(name), design.model)
                rows.append(row)
        return rows

    def _variance(self, estimator: str) -> Variance:
        """A subgroup's 2SLS spends nothing on the controls, whose slopes come from all rows."""
        variance = (self._subgroup or self._design).variance
        if estimator != TWO_SLS:
            return variance
        own = variance.for_regression(variance.absorbed)
        return own if self._subgroup else self._design.linear_variance


def collapse(rows: list[Estimate]) -> None:
    """Linear controls cannot rebuild the instrument, so 2SLS keeps its status."""
    for row in rows:
        row.status, row.poor_fit = row.status if row.estimator == TWO_SLS else "collapsed", False
