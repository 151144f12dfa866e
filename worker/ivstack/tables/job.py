"""One job's tables: each estimator, with and without the constraints, and each subgroup."""

from collections.abc import Sequence

from ivstack.diagnostics.verdict import least_f
from ivstack.tables import notes
from ivstack.tables.model import Cell, Panel, Sheet, Table, estimator_name, marks, single
from ivstack.tables.numbers import confidence_set, interval, p_value, percent
from ivstack_schemas.result import STACKING, TWO_SLS, Analysis, Estimate, Groups, Result
from ivstack_schemas.spec import Spec


def sheet(spec: Spec, result: Result) -> Sheet:
    """A table for each treatment: with the observed instruments, the placebo, and by subgroup."""
    constrained = bool(spec.forbidden_interactions)
    kinds: dict[str, dict[bool, Analysis]] = {"observed": {constrained: result}}
    for check in result.checks:  # With no constraints, the unconstrained check is the job again.
        kinds.setdefault(check.instrument, {}).setdefault(check.constrained, check)
    names = {True: "Constrained", False: "Unconstrained" * constrained}
    tables = [
        by_estimator(
            f"Effect of {treatment} on {spec.outcome}"
            + ", with the placebo instrument" * (instrument == "placebo"),
            treatment,
            [(names[side], each) for side, each in sides.items()],
        )
        for instrument, sides in kinds.items()
        for treatment in spec.treatments
    ]
    rows = [row for _, analysis in result.analyses() for row in analysis.estimates]
    if groups := result.groups:
        tables += [by_level(groups, treatment) for treatment in spec.treatments]
        rows += [row for level in groups.levels for row in main_rows(level.estimates)]
    return Sheet(tables, notes.everything(spec, result), notes.legend(rows, [spec]))


def by_estimator(title: str, treatment: str, sides: Sequence[tuple[str, Analysis]]) -> Table:
    cells = [
        {row.estimator: _cells(row) for row in analysis.estimates if row.treatment == treatment}
        for _, analysis in sides
    ]
    headings = list(cells[0][STACKING])
    rows = [
        (estimator_name(name), [side[name].get(h, Cell()) for side in cells for h in headings])
        for name in cells[0]
    ]
    header = [[(side, len(headings)) for side, _ in sides]] if sides[0][0] else []
    return Table(title, "Estimator", [*header, single(*headings * len(sides))], [Panel("", rows)])


def by_level(groups: Groups, treatment: str) -> Table:
    lines = []
    for level in groups.levels:
        own = [row for row in main_rows(level.estimates) if row.treatment == treatment]
        cells = {"Rows": Cell.count(level.rows)}
        cells |= {estimator_name(r.estimator): _effect(r) for r in own}
        if own[-1].first_stage:
            cells |= {"F": f_cell(own[-1]), "Anderson-Rubin set": set_cell(own[-1])}
        lines.append((str(level.value), list(cells.values())))
    title = f"Effect of {treatment}, by {groups.column}"
    return Table(title, groups.column, [single(*cells)], [Panel("", lines)])


def tests(spec: Spec, result: Result) -> Table:
    """Each estimator's confidence sets and tests."""
    lines = {}
    for row in result.estimates:
        cells = {
            "Interval": Cell(interval(row.confidence_interval), marks=marks(row), numbers=()),
            "p": Cell(p_value(row.p_value), numbers=(row.p_value,)),
        }
        if row.first_stage:
            cells["Anderson-Rubin set"] = set_cell(row)
        if row.reduced_form and len(slopes := row.reduced_form.coefficients) == 1:
            cells["Reduced form"] = Cell.estimate(slopes[0].estimate, slopes[0].std_error)
        if row.overlap:
            cells["Rows clipped"] = Cell.count(row.overlap.clipped)
        if test := row.overidentification:
            cells["Over-identification p"] = Cell(p_value(test.p_value), numbers=(test.p_value,))
        lines[estimator_name(row.estimator) + f", {row.treatment}" * bool(spec.treatments[1:])] = (
            cells
        )
    headings = list(dict.fromkeys(heading for cells in lines.values() for heading in cells))
    rows = [(name, [cells.get(h, Cell()) for h in headings]) for name, cells in lines.items()]
    title = f"The job's {percent(result.confidence_level)} confidence sets and tests"
    return Table(title, "Estimator", [single(*headings)], [Panel("", rows)])


def main_rows(rows: Sequence[Estimate]) -> list[Estimate]:
    return [row for row in rows if row.estimator in (TWO_SLS, STACKING)]


def f_cell(row: Estimate) -> Cell:
    return Cell.of(least_f(row) if row.first_stage and row.first_stage.f_statistic else None)


def set_cell(row: Estimate) -> Cell:
    spans = None if row.status == "collapsed" else row.anderson_rubin
    return Cell(confidence_set(spans), numbers=())


def _effect(row: Estimate) -> Cell:
    return Cell.estimate(row.estimate, row.std_error, marks(row))


def _cells(row: Estimate) -> dict[str, Cell]:
    """By heading. Several instruments have no one first-stage coefficient."""
    stage = row.first_stage
    found = {"Structural" if stage else "Estimate": _effect(row)}
    if stage:
        first, *others = stage.coefficients
        if not others:
            found["First stage"] = Cell.estimate(first.estimate, first.std_error)
        found["F"] = f_cell(row)
    return found
