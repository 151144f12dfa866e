"""An estimator's rows of the result: each repetition's findings, and then their median."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ivstack.analyses.robustness import of_reduced_form, robustness_value
from ivstack.inference.anderson_rubin import confidence_set
from ivstack.inference.moments import Moments
from ivstack.inference.regressions import Regressions
from ivstack.inference.repetitions import majority, pool
from ivstack.inference.score import Score
from ivstack.inference.strength import strength
from ivstack.inference.two_stage import hansen_j, two_stage
from ivstack.inference.variances import Variance
from ivstack.inference.variances.robust import t_interval, t_test
from ivstack.numerics.arrays import Vector
from ivstack.thresholds import UNITS_PER_INSTRUMENT
from ivstack_schemas.result import Estimate, FirstStage

Finding = dict[str, Any]
"""What one repetition says about one treatment, by the names of the fields of `Estimate`."""


@dataclass(frozen=True)
class Estimator:
    name: str
    instruments: tuple[str, ...]
    """The names of those in its moments, if the job has any."""
    sources: tuple[str, ...]
    """The data's columns on whose variation it rests."""

    def undefined(self) -> Finding:
        unknown = self._slopes(*np.full((2, len(self.instruments)), np.nan))
        stage = dict.fromkeys(FirstStage.model_fields) | unknown
        found = dict.fromkeys(["estimate", "std_error", "support", "robustness_value"], np.nan)
        found["degrees_of_freedom"] = np.nan
        return found | {
            "first_stage": stage if self.instruments else None,
            "reduced_form": unknown if self.instruments else None,
            "anderson_rubin": None,
            "overidentification": None,
        }

    def solve(
        self, moments: Moments, weights: Vector, variance: Variance, level: float
    ) -> tuple[Score | None, list[Finding]]:
        form, details = Regressions(moments, weights, variance), moments.details(weights)
        findings = [self.undefined() | details for _ in moments.treatments]
        if score := two_stage(form):
            errors, freedom = variance.std_errors(score), moments.freedom
            for at, influence in enumerate(score.influence):
                sensitivity = moments.sensitivity(weights) or of_reduced_form(form, influence)
                findings[at] |= {
                    "estimate": score.estimates[at],
                    "std_error": errors[at],
                    "degrees_of_freedom": variance.degrees_of_freedom
                    if freedom is None
                    else freedom[at],
                    "support": variance.support(moments.reliance(influence, weights)),
                    "robustness_value": robustness_value(*sensitivity),
                }
            if self.instruments:
                self._add_tests(findings, form, score, level, moments.learned)
        return score, findings

    def _add_tests(
        self, findings: list[Finding], form: Regressions, score: Score, level: float, learned: bool
    ) -> None:
        outcome, *treatments = np.eye(len(form.targets))
        reduced_form = self._slopes(*form.slopes(outcome, form.covariance_of(outcome)))
        for found, contrast in zip(findings, treatments, strict=True):
            covariance = form.covariance_of(contrast)
            found["first_stage"] = strength(form, contrast, covariance)._asdict()
            found["first_stage"] |= self._slopes(*form.slopes(contrast, covariance))
        strong = all(FirstStage(**found["first_stage"]).is_strong for found in findings)
        # J rejects too often when the instruments are weak, and never when they are too many.
        enough = form.variance.units >= UNITS_PER_INSTRUMENT * len(form.instruments)
        spare, test = len(form.instruments) - len(findings), None
        if spare and enough and strong and (statistic := hansen_j(form, score)) is not None:
            test = {"statistic": statistic, "degrees_of_freedom": spare}
        # A weak learned instrument is mostly other rows' errors. Each pair of rows then enters the
        # score twice, which can double its variance.
        inflation = 2 if learned and not strong else 1
        errors = np.array([found["std_error"] for found in findings])
        for at, found in enumerate(findings):
            spans = confidence_set(form, at, score.estimates, errors, level, inflation)
            found.update(reduced_form=reduced_form, anderson_rubin=spans, overidentification=test)

    def _slopes(self, coefficients: Vector, errors: Vector) -> Finding:
        each = zip(self.instruments, coefficients, errors, strict=True)
        slopes = [{"instrument": z, "estimate": b, "std_error": e} for z, b, e in each]
        return {"coefficients": slopes}


def pooled_row(findings: Sequence[Finding], level: float) -> Estimate:
    """Its status is `weak` until the final stage has judged it."""
    spans = majority([each["anderson_rubin"] for each in findings])
    row = pool([each | {"anderson_rubin": None} for each in findings])
    if spans is not None:
        row["anderson_rubin"] = [{"lower": low, "upper": high} for low, high in spans]
    if 2 * sum(bool(each["overidentification"]) for each in findings) <= len(findings):
        row["overidentification"] = None
    if test := row["overidentification"]:
        test["p_value"] = chdtrc(test["degrees_of_freedom"], test["statistic"])
    t = row["estimate"], row["std_error"], row["degrees_of_freedom"]
    row["p_value"], (lower, upper) = t_test(*t), t_interval(*t, level)
    row |= {"confidence_interval": {"lower": lower, "upper": upper}, "repetitions": findings}
    return Estimate(**row, status="weak")
