"""The one table model: structural and first stage, by constrained and unconstrained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ivstack.diagnostics.verdict import least_f
from ivstack.tables.numbers import number, with_error
from ivstack_schemas.models import MODEL_SPECS
from ivstack_schemas.result import STACKING, TWO_SLS, Analysis, Estimate, Result
from ivstack_schemas.spec import Spec

Mark = Literal["weak", "collapsed", "poor fit"]


@dataclass(frozen=True)
class Cell:
    value: str
    error: str = ""
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Table:
    title: str
    sides: list[str]
    headings: list[str]
    """Repeated under each side."""
    rows: list[tuple[str, list[Cell]]]


def estimator_name(estimator: str) -> str:
    return {TWO_SLS: "2SLS", STACKING: "Stacking"}.get(estimator, estimator)


def marks(row: Estimate) -> tuple[Mark, ...]:
    status: tuple[Mark, ...] = () if row.status == "identified" else (row.status,)
    return (*status, "poor fit") if row.poor_fit else status


def heading(analysis: Analysis) -> str:
    """The verdict in a few words."""
    poor = any(row.poor_fit for row in analysis.estimates if row.estimator == STACKING)
    return analysis.verdict.status + ", but poorly fitted" * poor


def _cells(row: Estimate) -> dict[str, Cell]:
    """By heading. Several instruments have no one first-stage coefficient."""
    effect, stage = Cell(*with_error(row.estimate, row.std_error), marks(row)), row.first_stage
    found = {"Structural" if stage else "Estimate": effect}
    if stage:
        first, *others = stage.coefficients
        if not others:
            found["First stage"] = Cell(*with_error(first.estimate, first.std_error))
        found["F"] = Cell(number(None if stage.f_statistic is None else least_f(row)))
    return found


def make_table(title: str, treatment: str, sides: Sequence[tuple[str, Analysis]]) -> Table:
    cells = [
        {row.estimator: _cells(row) for row in analysis.estimates if row.treatment == treatment}
        for _, analysis in sides
    ]
    headings = list(cells[0][STACKING])
    rows = {
        estimator_name(name): [side[name].get(h, Cell("")) for side in cells for h in headings]
        for name in cells[0]
    }
    return Table(title, [side for side, _ in sides], headings, list(rows.items()))


def tables(spec: Spec, result: Result) -> list[Table]:
    """One for each treatment, with the observed instruments and then with the placebo."""
    groups: dict[str, dict[bool, Analysis]] = {
        "observed": {bool(spec.forbidden_interactions): result}
    }
    for check in result.checks:  # With no constraints, the unconstrained check is the job again.
        groups.setdefault(check.instrument, {}).setdefault(check.constrained, check)
    return [
        make_table(
            f"Effect of {treatment} on {spec.outcome}"
            + (", with the placebo instrument" if instrument == "placebo" else ""),
            treatment,
            [("Constrained" if side else "Unconstrained", each) for side, each in sides.items()],
        )
        for instrument, sides in groups.items()
        for treatment in spec.treatments
    ]


def legend(result: Result) -> dict[Mark, str]:
    """What each mark in the tables means."""
    used = {mark for _, each in result.analyses() for row in each.estimates for mark in marks(row)}
    traits = MODEL_SPECS[result.model]
    weak = "too few rows or clusters carry the treatment for this standard error"
    if traits.instrumented:
        weak = "the first stage is too weak for this standard error; use the Anderson-Rubin set"
    meanings: dict[Mark, str] = {
        "weak": "the arms overlap too little, or " * traits.has_arms + weak,
        "collapsed": f"the controls determine the {traits.source}, and the number is noise",
        "poor fit": "it fits the controls too poorly for its estimate to be relied on",
    }
    return {mark: meaning for mark, meaning in meanings.items() if mark in used}


def note(result: Result) -> str:
    rows = f"{result.rows_used:,} rows"
    if len(result.clusters_by_column) > 1:
        counts = " and ".join(f"{n:,} of {name}" for name, n in result.clusters_by_column.items())
        text = f"Two-way clustered standard errors in brackets. {rows} in clusters: {counts}."
    elif result.clusters:
        text = f"Clustered standard errors in brackets. {rows} in {result.clusters:,} clusters."
    else:
        text = f"Robust standard errors in brackets. {rows}."
    if effects := [f"{effect.name} ({effect.levels:,})" for effect in result.fixed_effects]:
        text += f" Fixed effects: {', '.join(effects)}."
    if result.rows_singleton:
        text += f" {result.rows_singleton:,} singletons dropped."
    return f"Model: {MODEL_SPECS[result.model].title}. {text}"


def findings(result: Result) -> list[str]:
    """What the result says besides the effect, in a sentence each."""
    found = []
    if compliers := result.compliers:
        share, error = with_error(compliers.share, compliers.std_error)
        found.append(f"The share of compliers is {share} {error}.")
    if (value := result.robustness_value) is not None:
        traits = MODEL_SPECS[result.model]
        source, effect = traits.source, "reduced form" if traits.instrumented else "effect"
        found.append(
            f"To explain the {effect} away, an omitted confounder would have to account for "
            f"{number(100 * value)}% of the variation that the controls leave in both the outcome "
            f"and the {source} (the robustness value)."
        )
    return found
