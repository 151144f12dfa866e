"""A quick, rough ranking of every product of a known term with one more shape."""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from typing import NamedTuple

import numpy as np

from ivstack.balancing.search.menu import controls_in, product_of, with_parts
from ivstack.balancing.search.workspace import Workspace, standardized
from ivstack.balancing.terms import Product, Shape
from ivstack.numerics.arrays import Matrix, squares
from ivstack.thresholds import MOST_TERMS, SHAPED_CONTROLS, SHORTLIST


class Offer(NamedTuple):
    """One control's shapes, with their columns in single precision."""

    mates: list[Shape]
    """Those that may join a product."""
    mate_columns: Matrix
    singles: list[Shape]
    single_columns: Matrix
    """What the linear terms leave of them, with a norm of one."""


class Screen:
    def __init__(self, work: Workspace) -> None:
        self._work, self._menu, self._offers = work, work.menu, dict[tuple[int, bool], Offer]()
        self._mates: tuple[set[int] | None, Matrix, Matrix] = None, work.raw[:0], work.raw[:0]
        """The controls that have all their shapes, every offer's mates, and their squares."""
        plain = [shape for control in work.menu.controls for shape in work.menu.plain(control)]
        columns = work.centred([(shape,) for shape in plain])
        raw = work.raw / len(work.span.roots) ** 0.5
        bent = standardized(np.minimum(columns**2, 9)) @ work.white(work.targets).T
        hints = squares(columns @ raw.T) + squares(bent)
        self.ranked = list(
            dict.fromkeys(plain[at].control for at in np.argsort(-hints)[:MOST_TERMS])
        )
        """A control that matters linearly or by its square is likeliest to matter in other ways."""

    def offer(self, control: int, shaped: bool) -> Offer:
        if (control, shaped) not in self._offers:
            self._offers[control, shaped] = self._offer(control, shaped)
        return self._offers[control, shaped]

    def _offer(self, control: int, shaped: bool) -> Offer:
        menu, mates, singles = self._menu, self._menu.plain(control), list[Shape]()
        if shaped and menu.is_number(control):
            mates = menu.ladder(control)[:5] + menu.steps(control, 9)
            singles = [
                s for s in menu.ladder(control) + menu.steps(control, 14) if s.kind != "line"
            ]
        alone = self._work.span.left(menu.columns.of([(shape,) for shape in singles]))
        alone /= np.sqrt(squares(alone) + 1e-8)[:, None]
        return Offer(
            mates, self._work.centred([(s,) for s in mates], "f4"), singles, alone.astype("f4")
        )

    def shortlist(
        self, found: list[Product], white: Matrix, deep: bool
    ) -> tuple[list[Product], int]:
        """The best new terms, and about how many independent ones were looked at. A `deep` look is
        for products of three controls, which may show in no product of two."""
        terms, shaped = with_parts(found), {*self.ranked[:SHAPED_CONTROLS]}
        shaped.update(control for term in found for control in controls_in(term))
        offers = [self.offer(control, control in shaped) for control in self.ranked]
        simple = [each.mates[:2] if each.singles else each.mates for each in offers]
        parents: list[Product] = [(shape,) for each in simple for shape in each]
        parents = list(dict.fromkeys(parents + [term for term in terms if len(term) < 3]))
        if deep:
            parents = list(islice(_pairs(simple), MOST_TERMS if self._menu.reach.order > 2 else 0))
        first = self._work.centred(parents, "f4") * self._work.span.roots.astype("f4")
        white, weighted = white.astype("f4"), self._work.span.whitening(white).astype("f4")
        if self._mates[0] != shaped:
            second = np.vstack([each.mate_columns for each in offers])
            self._mates = shaped, second, second**2
        _, second, squared = self._mates
        gains = np.sum([(first * each @ second.T) ** 2 for each in weighted], axis=0)
        gains /= np.square(first, out=first) @ squared.T + 1e-3
        options: list[Iterable[tuple[float, Product]]] = []
        ends, tried = np.cumsum([len(each.mates) for each in offers]), 0
        for offer, own in zip(offers, np.split(gains, ends[:-1], axis=1), strict=True):
            # The norm of a single shape still holds what the found terms explain of it.
            scores = 2 * squares(offer.single_columns @ white.T)
            options.append(_best(own, parents, offer.mates, 2 * SHORTLIST))
            options.append(_best(scores[None], [()], offer.singles, 4))
            tried += own.size // 4 + len(scores)
        ranked = (term for _, term in merge(*options, key=lambda option: -option[0]))
        return list(islice(self._varied(ranked, set(terms)), SHORTLIST)), max(tried, SHORTLIST)

    def _varied(self, ranked: Iterator[Product], seen: set[Product]) -> Iterator[Product]:
        """Those that are new and allowed, with only a few in the same numeric controls."""
        counts, most = Counter[tuple[int, ...]](), max(4, SHORTLIST // len(self.ranked))
        for term in ranked:
            key = controls_in(term)
            twice = any(shape.kind != "line" and key.count(shape.control) > 1 for shape in term)
            if term not in seen and not twice and self._menu.allows(key):
                seen.add(term)
                counts[key] += all(shape.kind != "level" for shape in term)
                if counts[key] <= most:
                    yield term


def _best(
    gains: Matrix, parents: list[Product], mates: list[Shape], count: int
) -> Iterator[tuple[float, Product]]:
    """The products with the largest `gains`, (parents, mates), from the best down."""
    for at in np.argsort(-gains, axis=None)[:count]:
        parent, mate = divmod(at, len(mates))
        yield gains[parent, mate], product_of(*parents[parent], mates[mate])


def _pairs(shapes: list[list[Shape]]) -> Iterator[Product]:
    """Products of the shapes of two controls, those of the first controls first."""
    for at, last in enumerate(shapes):
        yield from (product_of(a, b) for earlier in shapes[:at] for a in earlier for b in last)
