"""The published table: structural and first stage, by constrained and unconstrained."""

from dataclasses import dataclass

from ivstack.verdict import WEAK_F, strength
from ivstack_schemas.result import STACKING, TWO_SLS, Analysis, Estimate, Result, Status
from ivstack_service.presentation.numbers import number, with_error

MEANINGS: dict[Status, str] = {
    "weak": f"the first-stage F is under {WEAK_F}; use the Anderson-Rubin set",
    "collapsed": "the controls determine the instrument, and the number is noise",
}


@dataclass(frozen=True)
class Cell:
    value: str
    error: str = ""
    mark: Status | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    sides: list[str]
    headings: list[str]
    """Repeated under each side."""
    rows: list[tuple[str, list[Cell]]]


def estimator_name(estimator: str) -> str:
    return {TWO_SLS: "2SLS", STACKING: "Stacking"}.get(estimator, estimator)


def cells(row: Estimate) -> dict[str, Cell]:
    """By heading. Several instruments have no one first-stage coefficient."""
    mark = None if row.status == "identified" else row.status
    found = {"Structural": Cell(*with_error(row.estimate, row.std_error), mark)}
    first, *others = row.first_stage.coefficients
    if not others:
        found["First stage"] = Cell(*with_error(first.estimate, first.std_error))
    undefined = row.first_stage.f_statistic is None
    return found | {"F": Cell(number(None if undefined else strength(row.first_stage)))}


def panels(result: Result) -> list[Panel]:
    """One for each treatment, with the observed instruments and then with the placebo."""
    constrained = bool(result.constraint_checks) or any(c.constrained for c in result.checks)
    groups: dict[str, dict[bool, Analysis]] = {"observed": {constrained: result}}
    for check in result.checks:
        groups.setdefault(check.instrument, {})[check.constrained] = check
    found = []
    for instrument, sides in groups.items():
        for treatment in dict.fromkeys(row.treatment for row in result.estimates):
            rows: dict[str, list[Cell]] = {}
            for analysis in sides.values():
                for row in (row for row in analysis.estimates if row.treatment == treatment):
                    rows.setdefault(row.estimator, []).extend(cells(row).values())
            found.append(
                Panel(
                    title=f"Effect of {treatment} on {result.nuisances[0].column}"
                    + (", with the placebo instrument" if instrument == "placebo" else ""),
                    sides=["Constrained" if side else "Unconstrained" for side in sides],
                    headings=list(cells(analysis.estimates[0])),
                    rows=[(estimator_name(name), line) for name, line in rows.items()],
                )
            )
    return found


def marks_used(result: Result) -> list[Status]:
    used = {row.status for _, analysis in result.analyses() for row in analysis.estimates}
    return [mark for mark in MEANINGS if mark in used]


def note(result: Result) -> str:
    rows = f"{result.rows_used:,} rows"
    if result.clusters:
        return f"Clustered standard errors in brackets. {rows} in {result.clusters:,} clusters."
    return f"Robust standard errors in brackets. {rows}."
