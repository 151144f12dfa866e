"""What every view says of a result: how it was made, what else it found, what to beware of."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from textwrap import shorten

from ivstack.models import model_named
from ivstack.tables.layout import Mark, estimator_name, main_rows, marks
from ivstack.tables.numbers import confidence_set, number, p_value, percent, with_error
from ivstack.thresholds import FEW_CLUSTERS, FEW_EVENTS, POOR_OVERLAP
from ivstack_schemas.result import TWO_SLS, Analysis, Estimate, Result, leading
from ivstack_schemas.spec import Spec
from ivstack_schemas.variances import Serial, Spatial

MOST_NAMED = 40
_EMPTY = "An empty Anderson-Rubin set means that no one effect agrees with all the instruments."
_OUTSIDE = (
    "An Anderson-Rubin set that leaves out its estimate means that the instruments disagree, or "
    "that their weakness biases the estimate."
)
_FIRST = re.compile(r"(?<=[\w')%]\.) (?=[A-Z][a-z]* )")


def heading(analysis: Analysis) -> str:
    """The verdict in a few words."""
    poor = any(row.poor_fit for row in leading(analysis.estimates))
    return analysis.verdict.status + (", but poorly fitted" if poor else "")


def everything(spec: Spec, result: Result) -> list[str]:
    """A line each."""
    found = [*subject(spec), data(result), *method(spec, result), *size(result), *findings(result)]
    return found + anderson_rubin(result) + brief(result)


def subject(spec: Spec) -> Iterator[str]:
    """What tells one job's table from another's."""
    yield f"Outcome: {spec.outcome}."
    digest = hashlib.sha256(repr(sorted(spec.controls)).encode()).hexdigest()[:6]
    rest = f" (list {digest})" if len(spec.controls) > MOST_NAMED else ""
    yield f"Controls: {listed(spec.controls, MOST_NAMED) or 'none'}{rest}."
    named = [n for n, text in spec.derived.items() if n.isidentifier() and n != text]
    if made := [f"{name} = {shorten(spec.derived[name], 60)}" for name in named]:
        yield f"Derived: {listed(made, 12)}."


def data(result: Result) -> str:
    name, sha256 = result.provenance.filename, result.provenance.data_sha256
    return f"Data: {f'{name}, ' if name else ''}SHA-256 {sha256[:8]}."


def brief(result: Result) -> list[str]:
    """The first sentence of each doubt and warning. The report has them in full."""
    return [_FIRST.split(each)[0] for each in [*doubts(result), *result.warnings]]


def _errors(spec: Spec) -> str:
    match spec.variance:
        case Spatial(km=km):
            return f"Conley standard errors, up to {km:g} km, in brackets."
        case Serial(time=time, lags=lags):
            name = "Newey-West (in a panel, Driscoll-Kraay)"
            return f"{name} standard errors, with {lags} lags of {time}, in brackets."
    kind = ["Robust", "Clustered", "Two-way clustered"][len(spec.cluster_names)]
    by = f", by {' and '.join(spec.cluster_names)}," if spec.cluster else ""
    wild = "; p-values and intervals from the wild cluster bootstrap" if spec.variance else ""
    return f"{kind} standard errors{by} in brackets{wild}."


def method(spec: Spec, result: Result) -> Iterator[str]:
    yield f"Model: {model_named(spec.model).wording.title}."
    if spec.instruments:
        yield f"Instruments: {listed(spec.instruments)}."
    if spec.running:
        yield f"Cutoff: {spec.running} = {str(spec.cutoff).removesuffix('.0')}."
        yield "Local lines with a triangular kernel; intervals and p-values are bias-corrected."
    if spec.unit:
        yield f"Each {spec.unit} is compared with those not yet treated, by {spec.time}."
    yield _errors(spec)
    if spec.weights:
        yield f"Weighted by {spec.weights}."
    tests = [f"{name} in {values}" for name, values in spec.subset.items()]
    if spec.where:
        tests.insert(0, f"({spec.where})" if tests else spec.where)
    if tests:
        yield f"Filter: {' and '.join(tests)}, leaving out {result.rows_outside_subset:,} rows."
    if result.rows_dropped:
        counts = listed([f"{n:,} in {name}" for name, n in result.rows_dropped_by_column.items()])
        reason = "a missing or undefined value" + (", or a zero weight" if spec.weights else "")
        yield f"{result.rows_dropped:,} rows dropped for {reason} ({counts})."
    if sets := spec.forbidden_interactions:
        yield f"Kept apart: {listed([' and '.join(each) for each in sets])}."
    splits = f"the median of {spec.repetitions} splits" if spec.repetitions > 1 else "one split"
    fitting = f"Cross-fitted on {spec.folds} folds, with {splits}."
    if spec.training_rows:
        fitting += f" Each fit trained on at most about {spec.training_rows:,} rows."
    if spec.is_learned or spec.controls:
        yield fitting if spec.is_learned else "The controls enter linearly."
    for row in result.headline or []:
        if len(each := [r.estimate for r in row.repetitions if r.estimate is not None]) > 1:
            low, high = number(min(each)), number(max(each))
            yield f"Over the repetitions, the effect of {row.treatment} runs from {low} to {high}."


def size(result: Result) -> Iterator[str]:
    rows = f"{result.rows_used:,} rows"
    if len(result.clusters_by_column) > 1:
        counts = " and ".join(f"{n:,} of {name}" for name, n in result.clusters_by_column.items())
        yield f"{rows} in clusters: {counts}."
    else:
        yield f"{rows} in {result.clusters:,} clusters." if result.clusters else f"{rows}."
    if effects := [f"{effect.name} ({effect.levels:,})" for effect in result.fixed_effects]:
        yield f"Fixed effects: {', '.join(effects)}."
    if result.rows_singleton and not (result.strata_dropped or result.units_dropped):
        yield f"Singletons dropped: {result.rows_singleton:,}."


def findings(result: Result) -> Iterator[str]:
    """What the result says besides the effect, in a sentence each."""
    for row in (row for row in result.ols if row.estimate is not None):
        both = " ".join(with_error(row.estimate, row.std_error))
        yield f"{model_named(result.model).wording.least_squares} gives {both} for {row.treatment}."
    for test in (row.timing.pretrend for row in result.headline or [] if row.timing):
        if test:
            yield f"Test that the periods before treatment show no effect: {_p(test.p_value)}."
    if (found_at := result.discontinuity) and found_at.bunching_p_value is not None:
        yield f"Test that the density has no jump at the cutoff: {_p(found_at.bunching_p_value)}."
    yield from _gap(result)
    if compliers := result.compliers:
        share, error = with_error(compliers.share, compliers.std_error)
        yield f"The share of compliers is {share} {error}."
    if (value := result.robustness_value) is not None:
        source = model_named(result.model).source
        effect = {"instrument": "reduced form", "treatment": "effect"}[source]
        yield (
            f"A confounder must explain {number(100 * value)}% of both the outcome and the "
            f"{source} to undo the {effect} (the robustness value)."
        )
    if (found := result.exclusion) and found.share and result.verdict.status == "identified":
        size = (
            f"of {found.instrument} of {number(found.breakdown)}, or" if found.instrument else "of"
        )
        size += f" {100 * found.share:.0f}% of the reduced form" + ("," if found.instrument else "")
        yield f"A direct effect {size} would take the interval to zero."
    if most := result.influence:
        unit = f"{most.column} {most.unit}" if most.column else f"row {most.unit}"
        both = " ".join(with_error(most.estimate_without, most.std_error_without))
        yield f"Without {unit}, which matters most, the effect of {most.treatment} is {both}."
    if (groups := result.groups) and groups.p_value is not None:
        weak = any(r.status != "identified" for x in groups.levels for r in leading(x.estimates))
        doubt = ", but not every level is identified" if weak else ""
        yield f"Test that the effects by {groups.column} are equal: {_p(groups.p_value)}{doubt}."


def _p(value: float) -> str:
    return f"p {'= ' if value >= 0.001 else ''}{p_value(value)}"


def _gap(result: Result) -> Iterator[str]:
    for treatment, own in groupby(result.gap, lambda each: each.treatment):
        first, *later = own
        name = "2SLS" if result.estimates[0].estimator == TWO_SLS else "Least squares"
        name += f" for {treatment}" if result.ols[1:] else ""
        start = number((first.estimate or 0) - (first.shift or 0))
        more = "".join(f", and to {number(each.estimate)} with {each.term}" for each in later)
        end = number(first.estimate)
        yield f"{name} moves from {start} to {end} once you add {first.term}{more}."


def doubts(result: Result) -> list[str]:
    """The verdict, unless it is sound."""
    return [] if heading(result) == "identified" else [result.verdict.message]


def anderson_rubin(result: Result) -> list[str]:
    """The sets to report in place of weak estimates."""
    weak = [row for row in main_rows(result.estimates) if row.first_stage and row.status == "weak"]
    level, headline = percent(result.confidence_level), result.headline or []
    return [
        f"{'The headline' if row in headline else estimator_name(row.estimator)}'s {level} "
        f"Anderson-Rubin set for {row.treatment}: {confidence_set(row.anderson_rubin)}."
        for row in weak
    ] + odd_sets(row for row in result.estimates if row.status == "weak" or row in headline)


def odd_sets(rows: Iterable[Estimate]) -> list[str]:
    """What it means if any of their Anderson-Rubin sets is empty, or leaves out the estimate."""
    found = set()
    for row in (
        each for each in rows if each.anderson_rubin is not None and each.estimate is not None
    ):
        spans, x = row.anderson_rubin or [], row.estimate or 0
        if not spans:
            found.add(_EMPTY)
        elif not any(
            (s.lower is None or s.lower <= x) and (s.upper is None or x <= s.upper) for s in spans
        ):
            found.add(_OUTSIDE)
    return sorted(found)


def legend(rows: Sequence[Estimate], specs: Sequence[Spec]) -> dict[Mark, str]:
    used, models = {m for row in rows for m in marks(row)}, [model_named(s.model) for s in specs]
    sources = " or ".join(sorted({model.source for model in models}))
    own = [cause for model in models for cause in model.wording.weakness]
    causes = [x for row in rows if row.status == "weak" for x in _causes(row, sources, own)]
    meanings: dict[Mark, str] = {
        "weak": ", or ".join(dict.fromkeys(causes)),
        "collapsed": f"the controls determine the {sources}, and the number is noise",
        "poor fit": "it fits the data too poorly for its estimate to be relied on",
    }
    return {mark: meaning for mark, meaning in meanings.items() if mark in used}


def _causes(row: Estimate, source: str, own: list[str]) -> list[str]:
    """What may have made a row weak. `own` are the reasons that only its model has."""
    if row.events is not None and row.events < FEW_EVENTS:
        return ["the outcome has too few events"]
    if row.first_stage and not row.first_stage.is_strong and not row.window:
        return ["the first stage is too weak for this standard error; use the Anderson-Rubin set"]
    if (row.support or 0) < FEW_CLUSTERS:
        return [*own, f"too few rows or clusters carry the {source}"]
    is_thin = row.overlap and (row.overlap.poor_share or 0) > POOR_OVERLAP
    return own if is_thin or row.window or row.timing else [*own, "confounding is left over"]


def listed(names: Sequence[str], most: int = 6) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"
