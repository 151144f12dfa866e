"""What a referee asks for, from the headline's first repetition."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import stdtrit

from ivstack.analyses.bins import bins
from ivstack.analyses.exclusion import breakdown_share, error_growth
from ivstack.analyses.influence import Removal, most_influential
from ivstack.data.columns import is_text, label
from ivstack.data.groups import as_value
from ivstack.design import Design
from ivstack.inference.moments import Moments
from ivstack.inference.score import Score, joined
from ivstack.inference.two_stage import reduced_form, two_stage
from ivstack.results.rows import Setting
from ivstack_schemas.appendix import Bins, Exclusion, Gap, Influence
from ivstack_schemas.result import Estimate, Result
from ivstack_schemas.spec import Value, parts


class Appendix:
    """It keeps only what is small, and ties that to the headline once all repetitions are in."""

    def __init__(
        self, design: Design, moments: Moments, setting: Setting, whole: Score | None
    ) -> None:
        """`whole` is the score of all the equations of the `moments`."""
        self._design, self.gap, done = design, list[Gap](), 0
        self._bins: Bins | None = None
        self._growth: Polynomial | None = None
        self._removals: list[tuple[Removal, float]] = []
        spec = design.spec
        self._own = moments.sections(setting.variance, setting.level)
        for equation in (moments.solved_by or moments).equations:
            form = setting.form(equation)
            is_whole = len(equation.treatments) == len(spec.treatments)
            if score := whole if is_whole else two_stage(form):
                ways = design.sample.clusters if spec.cluster else []
                if found := most_influential(equation, form, score, ways):
                    removal, error = found
                    shifts = np.r_[np.zeros(done), removal.shifts]
                    self._removals.append(
                        (removal._replace(treatment=done + removal.treatment, shifts=shifts), error)
                    )
                if design.model.is_regression:
                    self._bins = bins(equation, form, setting.weights)
                if spec.instruments and len(spec.treatments) == 1:
                    self._growth = error_growth(form, score)
            done += len(equation.treatments)

    def sections(self, headline: list[Estimate]) -> dict[str, Any]:
        if not headline or any(row.estimate is None for row in headline):
            return {}
        found = {"influence": self._influence(headline), "exclusion": self._exclusion(headline[0])}
        return found | self._own | {"gap": self.gap, "bins": self._bins}

    def _influence(self, headline: list[Estimate]) -> Influence | None:
        if not self._removals:
            return None
        removal, error = max(self._removals, key=lambda each: each[0].size)
        row, names = headline[removal.treatment], self._design.spec.cluster_names
        return Influence(
            unit=self._unit(removal),
            column=names[removal.way] if names else None,
            treatment=row.treatment,
            estimate_without=(row.estimate or 0) + removal.shifts[removal.treatment],
            std_error_without=error,
        )

    def _unit(self, removal: Removal) -> Value:
        sample, row = self._design.sample, removal.rows[0]
        if not (names := self._design.spec.cluster_names):
            return int(sample.rows[row]) + 1
        columns = [sample.labelled[each] for each in parts(names[removal.way], sample.labelled)]
        name = "^".join(label(each.iloc[row]) for each in columns)
        return name if columns[1:] or is_text(columns[0]) else as_value(name)

    def _exclusion(self, row: Estimate) -> Exclusion | None:
        if self._growth is None or not (row.estimate and row.std_error and row.first_stage):
            return None
        end = row.confidence_interval.lower if row.estimate > 0 else row.confidence_interval.upper
        margin = np.inf if end is None else abs(row.estimate - end)
        share = breakdown_share(self._growth, row.estimate, margin)
        (first, *others) = row.first_stage.coefficients
        slope, name = (1, None) if others else (first.estimate or 0, first.instrument)
        return Exclusion(breakdown=share * row.estimate * slope, share=share, instrument=name)


def tested(moments: Moments, setting: Setting, is_balance: bool) -> Score | None:
    """The headline's score. For a test of balance, its errors are those of the reduced form."""
    moments = moments.corrected.among(len(setting.weights)) if moments.corrected else moments
    forms = [setting.form(each) for each in (moments.solved_by or moments).equations]
    scores = [
        s and (reduced_form(f, s) if is_balance else s) for f in forms for s in [two_stage(f)]
    ]
    return joined([each for each in scores if each]) if all(scores) else None


def influence_cautions(result: Result) -> Iterator[str]:
    found = result.influence
    if not (found and found.estimate_without and result.verdict.status == "identified"):
        return
    row = next(each for each in result.headline or [] if each.treatment == found.treatment)
    critical = stdtrit(row.degrees_of_freedom or np.inf, (1 + result.confidence_level) / 2)
    before = abs(row.estimate or 0) > critical * (row.std_error or 0)
    after = abs(found.estimate_without) > critical * (found.std_error_without or 0)
    flips = found.estimate_without * (row.estimate or 0) < 0
    if flips or before != after:
        unit = (
            f"the cluster '{found.unit}' of '{found.column}'"
            if found.column
            else f"data row {found.unit}"
        )
        yield (
            f"The {'sign' if flips else 'significance'} of the effect of '{found.treatment}' rests "
            f"on {unit}: without it the estimate is {found.estimate_without:.3g} "
            f"({found.std_error_without:.2g})."
        )
