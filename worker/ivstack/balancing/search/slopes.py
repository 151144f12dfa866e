"""Whether a control acts differently in each level of a large category. No one level need show it,
so all their slopes are tested together, and then absorbed like a fixed effect's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtr

from ivstack.balancing.search.menu import Menu
from ivstack.balancing.search.span import Span, without
from ivstack.balancing.search.workspace import Workspace
from ivstack.balancing.terms import Evaluation, Product
from ivstack.data.fixed_effects import merged
from ivstack.learners.constraints import may_meet
from ivstack.numerics.arrays import Index, Matrix, Rows, Vector, examples, group, is_nested, sums
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import COLLAPSED, DOUBT, FALSE_TERMS, LEVEL, MOST_SLOPED

Slope = tuple[int, Product]
"""A category's position among the sample's, and the term on which each level has a slope."""


def sloped(
    category: Grouping, term: Product, columns: Evaluation, rows: Rows = slice(None)
) -> Grouping:
    return replace(category, slopes={str(term): columns.of([term])[0][rows]}, intercept=False)


def more_slopes(
    work: Workspace, categories: Sequence[Grouping], known: list[Slope], left: Matrix
) -> tuple[Span, list[Slope]]:
    """The span with the slopes that are plainly needed, and those. `left` is what the span and the
    terms found so far leave of the targets."""
    menu, span, found = work.menu, work.span, list(known)
    options = [each for each in options_of(menu, categories) if each not in known]
    strict, spent = FALSE_TERMS / DOUBT / max(len(options), 1), 0
    while options and len(white := work.white(left)):
        columns = span.left(menu.columns.of([term for _, term in options]))
        odds = {}
        for (at, (shape,)), common in zip(options, columns, strict=True):
            # A shape beside one that was accepted is likely to matter too.
            akin = any((at, shape.control) == (c, other[0].control) for c, other in found)
            bar, level = LEVEL if akin else strict, categories[at].level
            if spent + categories[at].levels <= MOST_SLOPED * work.span.room:
                common = common[None] / (np.linalg.norm(common) + 1e-9)
                unit = Grouping("", level, slopes={"": menu.columns[shape]})
                direction = unit.directions(span.roots**2)[1] * span.roots
                own, doubted = without(common, white), 0 if akin else bar
                odds[at, (shape,)] = p_value(span, level, direction, own, doubted) / bar
        if not (options := [each for each in odds if odds[each] < 1]):
            break
        # Of those that are beyond doubt, the simplest comes first.
        options.remove(best := min(options, key=lambda each: max(odds[each], 1e-8)))
        effect = sloped(categories[best[0]], best[1], menu.columns)
        span = replace(span, fixed_effects=merged([*span.fixed_effects, effect]))
        left, found, spent = span.left(left / span.roots), [*found, best], spent + effect.levels
    return span, found


def options_of(menu: Menu, categories: Sequence[Grouping]) -> Iterator[Slope]:
    for at, category in enumerate(categories):
        own = {*category.controls}
        if menu.reach.order > 1 and own <= {*menu.reach.controls}:
            for control in menu.controls:
                name = menu.shapes.controls.names[control]
                if name not in own and all(may_meet([name, n], menu.forbidden) for n in own):
                    shapes = menu.plain(control) + menu.ladder(control)[:5] + menu.steps(control, 7)
                    yield from ((at, (shape,)) for shape in dict.fromkeys(shapes))


def p_value(span: Span, level: Index, direction: Vector, white: Matrix, bar: float) -> float:
    """`direction` is the shape, made orthonormal within each level. Levels that lie within the
    clusters must also pass `_shift` at this `bar`, if there is one."""
    holding = [each for each in span.clusters if is_nested(level, each)]
    units = min((c for c in span.clusters if not is_nested(level, c)), key=np.max, default=None)
    found = _agreement(level, units, direction * white)
    if holding and found < bar < _shift(level, min(holding, key=np.max), direction, white):
        return 1
    return found


def _agreement(level: Index, clusters: Index | None, scores: Matrix) -> float:
    """Do the rows of a level, or its clusters, agree about its slope more than by chance? The sum
    of their products is taken as a chi-squared, for each target and for all together."""
    if clusters is not None:
        cell = group([level, clusters], len(level))
        level, scores = level[examples(cell)], np.array([sums(cell, each) for each in scores])
    totals, squares, fourths = (np.array([sums(level, x**p) for x in scores]) for p in (1, 2, 4))
    counts = np.bincount(level)
    gain = counts / np.maximum(counts - 1, 1)  # The level's mean has taken a part of each row.
    excess = (totals**2 - gain * squares) @ (counts > 1)
    variances = 2 * (squares**2 - fourths) @ gain + 1e-300
    freedom = squares.sum(axis=1) ** 2 / (np.sum(squares**2, axis=1) + 1e-300) + 1e-9
    excess, variances, freedom = (np.r_[each, each.sum()] for each in (excess, variances, freedom))
    statistics = np.maximum(freedom + excess * np.sqrt(2 * freedom / variances), 0)
    return len(scores) * chdtrc(freedom, statistics).min()


def _shift(level: Index, clusters: Index, direction: Vector, white: Matrix) -> float:
    """Within one cluster, a slope cannot be told from errors that depend on each other. So this
    asks whether the slopes move the last target's regression on the first (Hausman's test)."""
    fitted = np.array([sums(level, direction * each)[level] * direction for each in white])
    (source, error), (rest, other) = fitted[[0, -1]], (white - fitted)[[0, -1]]
    if len(white) < 2 or rest @ rest < COLLAPSED:
        return 1
    slope, ratio = rest @ other / (rest @ rest), source @ source / (rest @ rest)
    parts = sums(
        clusters, source * (error - slope * source) - ratio * rest * (other - slope * rest)
    )
    return 2 * ndtr(-abs(parts.sum()) / (np.sqrt(len(parts)) * parts.std() + 1e-300))
