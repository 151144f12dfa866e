"""Further slopes by level, on a product of two controls or on a finer shape of one. They remove
much of what the plain slopes leave of the outcome. If the source plainly follows a product too, the
bias can stay large, since absorbing enough slopes would take most of the data."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from ivstack.balancing.search.menu import Menu, controls_in, product_of
from ivstack.balancing.search.slopes import Slope, options_of, p_value, sloped
from ivstack.balancing.search.span import Span, without
from ivstack.balancing.search.workspace import Workspace, standardized
from ivstack.balancing.terms import Product
from ivstack.data.fixed_effects import merged
from ivstack.inference.variances.clustered import by_cluster
from ivstack.numerics.arrays import Index, Matrix, Vector, is_nested
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import IMBALANCE, MOST_FOUND, ROUGH_SLOPES, SLOPED_CONTROLS


def rough_slopes(
    work: Workspace, categories: Sequence[Grouping], slopes: list[Slope], left: Matrix
) -> tuple[list[Slope], list[str]]:
    """Those that the outcome plainly needs, in the categories that have `slopes` already. With them
    come a category and two controls, if what is `left` of the source plainly follows those too."""
    menu, span, found, unheld = work.menu, work.span, list[Slope](), list[str]()
    for at in dict.fromkeys(at for at, _ in slopes):
        category, level = categories[at], categories[at].level
        # Within one cluster, a slope cannot be told from errors that depend on each other.
        if any(is_nested(level, each) for each in span.clusters):
            continue
        for _ in range(ROUGH_SLOPES):
            if not len(white := work.white(left)) or category.levels > MOST_FOUND * span.room:
                break
            terms = _terms(menu, category, white[-1])
            best = terms[_evidence(menu, span, terms, level, white[-1]).argmax()]
            effect = sloped(category, best, menu.columns)
            common = span.left(menu.columns.of([best]))
            own = without(common / (np.linalg.norm(common) + 1e-9), white)
            direction = replace(effect, intercept=True).directions(span.roots**2)[1] * span.roots
            bar = IMBALANCE / len(terms)
            if p_value(span, level, direction, own[-1:], 0) > bar:
                break
            if best[1:] and not unheld and p_value(span, level, direction, own[:1], 0) < bar:
                names = menu.shapes.controls.names
                unheld = [category.name, *(names[control] for control in controls_in(best))]
            span = replace(span, fixed_effects=merged([*span.fixed_effects, effect]))
            left = span.left(left / span.roots)
            found.append((at, best))
    return found, unheld


def _evidence(menu: Menu, span: Span, terms: list[Product], level: Index, error: Vector) -> Vector:
    """How far the rows of each level agree about its slope on each term."""
    found = []
    for start in range(0, len(terms), 32):
        columns = span.prepared(raw := menu.columns.of(terms[start : start + 32]))
        scores = columns * error
        excess = by_cluster(scores, level) ** 2 - by_cluster(scores**2, level)
        sizes = by_cluster(columns**2, level) + 1e-12 * span.norms(raw)[:, None] ** 2 + 1e-300
        found.append(np.sum(excess / sizes, axis=1))
    return np.concatenate(found)


def _terms(menu: Menu, category: Grouping, error: Vector) -> list[Product]:
    """Missing slopes make the noise vary with their controls, which shows where to look."""
    allowed = {shape.control for _, (shape,) in options_of(menu, [category])}
    shapes = {at: menu.ladder(at)[:5] + menu.steps(at, 3)[1:-1] for at in allowed}

    def hint(control: int) -> float:
        columns = standardized(menu.columns.of([(shape,) for shape in shapes[control]]))
        return float(np.abs(columns @ error**2).max())

    likely = sorted(allowed, key=hint)[-SLOPED_CONTROLS:]
    pairs = filter(menu.allows, combinations(likely if menu.reach.order > 2 else [], 2))
    products = [product_of(*each) for a, b in pairs for each in product(shapes[a], shapes[b])]
    return products + [(shape,) for at in likely for shape in menu.ladder(at) + menu.steps(at, 24)]
