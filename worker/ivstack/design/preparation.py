"""Checking a spec against its data: the one way in, for the API, the workers and the library."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ivstack.data.selection import sample_of, select
from ivstack.data.table import Table
from ivstack.design import Design, Family
from ivstack.design.dependence import dependence_of, with_lags
from ivstack.design.learners import with_learners
from ivstack.design.limits import check_design, check_work
from ivstack.design.splitting import splitting
from ivstack.language import resolve
from ivstack.language.derived import Derived
from ivstack.language.dummies import balance_columns, baselines, with_dummies
from ivstack.language.lineage import endogenous_controls, powers_of_sums
from ivstack.models import model_named
from ivstack_schemas.limits import Limits
from ivstack_schemas.spec import Checks, Spec
from ivstack_schemas.validation import parse


def prepare(table: Table, spec: Spec | Mapping[str, Any], limits: Limits | None = None) -> Design:
    """Refuses all that can be known without fitting. `limits` default to the environment's."""
    limits, table = limits or Limits.load(), table.remembering()
    design, derived = _prepare(table, parse(Spec, spec), limits)
    spec = design.spec
    balanced = balance_columns(spec, derived)
    check_work(design.model, limits, 1 + len(spec.other_outcomes) + len(balanced))
    if spec.family:
        outcomes = [_member(table, design, limits, name) for name in spec.other_outcomes]
        pretreatment = [_member(table, design, limits, *each, 1) for each in balanced.items()]
        anyone = spec.model_copy(update={"outcome": spec.treatments[0]})
        chosen = select(*derived.read(anyone.columns(derived.names)), anyone)
        plain = spec if spec.variance_columns else spec.model_copy(update={"variance": None})
        design.family = Family(outcomes, pretreatment, chosen.rows, dependence_of(plain, chosen))
        design.columns = derived.stored([*spec.columns(derived.names), *spec.family])
    return design


def _member(
    table: Table,
    job: Design,
    limits: Limits,
    outcome: str,
    expression: str | None = None,
    repetitions: int | None = None,
) -> Design:
    spec, others = job.spec, {job.spec.outcome, *job.spec.family} - {outcome}
    changes = {
        "outcome": outcome,
        "derived": spec.derived | ({outcome: expression} if expression else {}),
        "ones": {name: one for name, one in spec.ones.items() if name not in others},
        "categorical": [name for name in spec.categorical if name not in spec.family],
        "repetitions": repetitions or spec.repetitions,
    }
    alone = {"other_outcomes": [], "checks": Checks(), "by": None, "keep_residuals": False}
    return _prepare(table, spec.model_copy(update=changes | alone), limits, job)[0]


def _prepare(
    table: Table, spec: Spec, limits: Limits, like: Design | None = None
) -> tuple[Design, Derived]:
    """If it has the rows and the controls of the design that it is `like`, it shares their work."""
    kind = model_named(spec.model)
    spec, derived = resolve(spec, table, limits, kind)
    kind.check(spec := kind.completed(spec))
    used = spec.columns(derived.names)
    chosen = select(*derived.read(used), spec)
    if whole := with_dummies(spec, derived, chosen):
        return _prepare(table, whole, limits, like)

    def is_like(job: Design) -> bool:
        return np.array_equal(chosen.rows, job.sample.rows) and spec.controls == job.spec.controls

    if like and kind.is_regression and is_like(like):
        effects = like.sample.fixed_effects
    else:
        chosen, effects = kind.absorb(chosen, spec)
        like = like if like and is_like(like) else None
    spec = with_lags(spec, chosen)
    dependence = like.dependence if like else dependence_of(spec, chosen)
    sample = sample_of(chosen, effects, spec, like.sample if like else None)
    sample = replace(sample, clusters=list(dependence.clusters))
    sample.described.update(like.sample.described if like else {})
    sample.notes.extend(
        [*derived.notes, *endogenous_controls(spec, derived), *powers_of_sums(spec)]
    )
    sample.notes.extend(baselines(spec, derived, sample.rows))
    model = kind(spec, sample)
    model.check_sample()
    check_design(model, limits)
    spec = with_learners(model, limits).model_copy(update=model.defaults() | splitting(model))
    return Design(spec, sample, derived.stored(used), dependence, like=like), derived
