"""Choosing the terms of the balancing basis.

A term is found if it plainly predicts the source, or the outcome given the source. Those two kinds
of evidence are independent, so choosing by them does not bias the estimate. The search needs no
learner's fit and no seed, so it runs beside the learners and gives the same terms every time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ivstack import thresholds
from ivstack.balancing.search.evidence import passing
from ivstack.balancing.search.menu import Menu, with_parts
from ivstack.balancing.search.padding import padding
from ivstack.balancing.search.revision import recut, revised
from ivstack.balancing.search.rough import rough_slopes
from ivstack.balancing.search.screen import Screen
from ivstack.balancing.search.slopes import Slope, more_slopes
from ivstack.balancing.search.span import Span, without
from ivstack.balancing.search.workspace import Workspace
from ivstack.balancing.terms import Product, Shapes
from ivstack.data.cells import Cells
from ivstack.data.sample import Sample
from ivstack.data.subsample import draw_rows
from ivstack.learners.base import Reach
from ivstack.learners.constraints import Pairs
from ivstack.learners.polynomial.terms import Dictionary
from ivstack.numerics.arrays import (
    Index,
    Matrix,
    Vector,
    examples,
    group,
    is_each_row,
    renumber,
    sums,
    whitener,
)
from ivstack.numerics.pooled import Column


@dataclass(frozen=True)
class Choice:
    found: list[Product]
    """The terms that the data asked for."""
    padding: list[Product]
    slopes: list[Slope]
    unheld: list[str] = field(default_factory=list)
    """A category and two controls that confound together, which the basis cannot hold."""


@dataclass(frozen=True)
class Confounded:
    """The columns whose means, given the controls, the basis must hold."""

    sources: Sequence[Column]
    others: Sequence[Vector]
    """Those that are regressed on the sources, with the outcome last."""
    emphasis: Vector | None = None
    """Further weights under which the basis will be taken out."""
    units: Index | None = None
    """If these columns are the same in all of a unit's rows, one row of each unit."""


def choose(
    sample: Sample,
    cells: Cells,
    reach: Reach,
    forbidden: Pairs,
    of: Confounded,
    least: int = thresholds.SEARCHED_ROWS,
) -> Choice:
    """It looks at `least` rows, and at more in a larger sample."""
    rows, weights, means = _units(sample, cells, of.units, least)
    if len(rows) < thresholds.LEAST_ROWS:
        return Choice([], [], [])
    span = Span(
        Dictionary.of(cells.controls.columns),
        cells.controls.at(cells.cell[rows]),
        weights,
        [effect.take(rows) for effect in sample.fixed_effects],
        [renumber(each[rows])[1] for each in sample.clusters],
    )
    menu = Menu(Shapes(cells.controls), reach, forbidden, span.values)
    if not menu.controls:
        return Choice([], [], [])
    sources, others = (np.array(list(map(means, part))) for part in (of.sources, of.others))
    if 1 < len(others) < len(sources):
        sources = _first_stages(span, sources, others)
    categories = [each.take(rows) for each in sample.categories(reach.controls) if of.units is None]
    plain, slopes = Workspace(menu, span, np.vstack([sources, others])), list[Slope]()
    left = plain.targets
    # Slopes are looked for before the terms, and again in what those leave.
    for again in (False, True):
        span, wider = more_slopes(plain, categories, slopes, left)
        if wider and least == thresholds.SEARCHED_ROWS and 2 * len(rows) < cells.controls.size:
            return choose(sample, cells, reach, forbidden, of, thresholds.SLOPED_ROWS)
        if again and wider == slopes:
            break
        plain, slopes = Workspace(menu, span, plain.raw), wider
        screen = Screen(work := plain.whitened())
        terms = with_parts(found := _search(plain, work, screen))
        left = without(plain.fit(terms)[0], plain.targets)
    source, (rough, unheld) = left[0] / span.roots, rough_slopes(plain, categories, slopes, left)
    if of.emphasis is not None:
        span = replace(span, weights=span.weights * means(of.emphasis))
    padded = padding(menu, span, found, screen.ranked, source * span.roots)
    return Choice(terms, padded, slopes + rough, unheld)


def _units(
    sample: Sample, cells: Cells, units: Index | None, least: int
) -> tuple[Index, Vector, Callable[[Column], Vector]]:
    """What the search takes for rows: an example of each, its weight, and a way to get its means.

    Rows that share their controls, fixed effects and clusters are pooled, but into several pools if
    need be, so that enough are left to show the noise. Of many pools, a sample is taken.
    """
    if units is not None:
        size = int((least * len(units)) ** 0.5)
        some = np.sort(np.random.default_rng(0).permutation(units)[:size])
        return some, sample.weights[some], lambda y: y[some]
    shared = [each for e in sample.fixed_effects for each in (e.level, *e.slopes.values())]
    pool = group([cells.cell, *shared, *sample.clusters], sample.size)
    count = int(pool.max()) + 1
    if sample.size < 2 * max(count, least):
        pool, count = np.arange(sample.size), sample.size
    elif (parts := least // count) > 1:
        pool = renumber(pool * parts + np.random.default_rng(0).integers(parts, size=len(pool)))[1]
    rows, weights = examples(pool), sums(pool, sample.weights)
    if (size := int((least * count) ** 0.5)) < count and sample.fixed_effects:
        rows = draw_rows(sample, size, 0, np.bincount(rows, minlength=sample.size) > 0)
    elif size < count:  # Evenly along an index of the controls, so that the rows' order is moot.
        index = np.zeros(cells.controls.size)
        for at in range(len(cells.controls.columns)):
            index += np.sqrt(at + 2) * cells.controls.column(at)
        order = np.argsort(index[cells.cell[rows]], kind="stable")
        rows = rows[order[np.linspace(0, len(rows) - 1, size, dtype=int)]]
    if is_each_row(pool):
        return rows, weights[rows], lambda y: y[rows]
    return (
        rows,
        weights[pool[rows]],
        lambda y: (sums(pool, sample.weights * y[:]) / weights)[pool[rows]],
    )


def _first_stages(span: Span, instruments: Matrix, others: Matrix) -> Matrix:
    """Of many instruments, only the combinations that 2SLS uses need be searched for."""
    left = span.left(instruments)
    root = whitener(left @ left.T)
    return span.left(others[: max(len(others) - 1, 1)]) @ left.T @ root @ root.T @ instruments


def _search(plain: Workspace, work: Workspace, screen: Screen) -> list[Product]:
    """Each round mends the terms that it has, screens for more, and tests the best of those."""
    found: list[Product] = []
    most = min(thresholds.MOST_FOUND * work.span.room, thresholds.MOST_TERMS)
    seen: list[list[Product]] = []
    for number in range(thresholds.ROUNDS):
        if found in seen:  # The rounds now repeat, so the end of the last one is known.
            cycle = seen[seen.index(found) :]
            return recut(plain, cycle[(thresholds.ROUNDS - number) % len(cycle)])
        seen.append(found)
        before = recut(plain, found)
        found = (
            before if (mended := revised(work, screen, before)) == before else recut(plain, mended)
        )
        basis = work.fit(with_parts(found))[0]
        left = without(basis, work.targets)
        if len(basis) >= most or not len(white := work.white(left)):
            return found
        for deep in (False, True):
            shortlist, tried = screen.shortlist(found, white, deep)
            chance = thresholds.FALSE_TERMS / thresholds.DOUBT ** (deep + (not found)) / tried
            found = found + passing(work, shortlist, basis, chance)[: int(most) - len(basis)]
            if found != before:
                break
        else:
            return found
    return recut(plain, found)
