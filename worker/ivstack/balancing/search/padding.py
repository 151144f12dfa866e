"""Terms that no test asked for. Each term that was found suggests weaker ones beside it, which no
test would find, and which together can bias the estimate as much. They are chosen without looking
at the outcome, so they cost only precision."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import combinations, product
from math import prod

import numpy as np

from ivstack import thresholds
from ivstack.balancing.search.menu import Menu, controls_in, is_linear, product_of, with_parts
from ivstack.balancing.search.span import Span
from ivstack.balancing.terms import Product
from ivstack.numerics.arrays import Vector, squares


def padding(
    menu: Menu, span: Span, found: list[Product], ranked: list[int], source: Vector
) -> list[Product]:
    """The most useful first, while they take no more than a share of the `source`'s variation."""
    share, count = (min(base + each * len(found), top) for base, each, top in thresholds.PADDING)
    most = int(min(share * span.room, count))
    known = with_parts(found)
    ranks = dict[Product, float]()
    for rank, term in [*_neighbours(menu, known), *_ladders(menu, found, ranked, most)]:
        ranks[term] = min(rank, ranks.get(term, np.inf))
    terms = [term for term in ranks.keys() - set(known) if not is_linear(term)]
    terms = sorted(terms, key=lambda term: (ranks[term], term))[: most * 3 // 2]
    if (
        min([span.room, *(int(each.max()) for each in span.clusters)]) * share
        > thresholds.AMPLE * most
    ):
        return terms[:most]
    columns = menu.columns.of(terms)
    left = span.left(columns)
    sizes = squares(left)
    new = sizes > 1e-10 * span.norms(columns) ** 2
    # What a term takes by chance. It is large if both the term and the source vary by cluster.
    costs = span.sandwich(left * source) / np.where(new, sizes * (source @ source) + 1e-300, np.inf)
    costs = np.maximum(costs, 1 / span.room)
    order = [at for at in np.argsort(costs * [ranks[t] for t in terms], kind="stable") if new[at]]
    return [terms[at] for at in order[: min(int(np.sum(costs[order].cumsum() <= share)), most)]]


def _neighbours(menu: Menu, terms: list[Product]) -> Iterator[tuple[float, Product]]:
    """Each term with one of its shapes changed, and its rank. A lower rank is more useful."""
    for term in terms:
        for at, shape in enumerate(term):
            if shape.control not in controls_in(rest := term[:at] + term[at + 1 :]):
                others = menu.beside(shape) if shape.kind == "step" else menu.ladder(shape.control)
                for rank, other in enumerate(others, 1):
                    rank = 1 if other.kind == "level" else rank
                    yield rank / thresholds.KINSHIP, product_of(*rest, other)


def _ladders(
    menu: Menu, found: list[Product], ranked: list[int], most: int
) -> Iterator[tuple[float, Product]]:
    """Smooth terms in one control or several, from the simplest on. Those come sooner whose
    controls have been found to matter, each by itself or, still more, together."""
    counts = Counter(tuple(sorted({*controls_in(term)})) for term in found)
    active = {control for each in counts for control in each}
    controls = sorted({*ranked[: thresholds.SHAPED_CONTROLS // 2], *active})
    groups = [*combinations(controls, 1), *combinations(controls, 2)]
    weights = {each: 2 ** len(active & {*each}) / 5 ** (len(each) - 1) for each in groups}
    for each, count in counts.items():
        weights[each] = weights.get(each, 0) + thresholds.KINSHIP * (count - 0.5)
    for each, weight in weights.items():
        if menu.allows(each):
            depth = min(int(most * weight / 8) + 2, 18 if len(each) < 3 else 5)
            ladders = [menu.ladder(control)[:depth] for control in each]
            for rank, rung in enumerate(_simplest(*map(len, ladders))[:most], 1):
                yield rank / weight, product_of(*map(list.__getitem__, ladders, rung))


@cache
def _simplest(*lengths: int) -> list[tuple[int, ...]]:
    """A position in each ladder, in the order of their product."""
    return sorted(product(*map(range, lengths)), key=lambda rung: prod(at + 1 for at in rung))
