"""Mending the terms that have been found, in the light of those that came later."""

import numpy as np

from ivstack.balancing.search.menu import controls_in, product_of, with_parts
from ivstack.balancing.search.screen import Screen
from ivstack.balancing.search.span import without
from ivstack.balancing.search.workspace import Workspace
from ivstack.balancing.terms import Product, Shape
from ivstack.numerics.arrays import squares
from ivstack.thresholds import NEEDLESS, SHORTLIST


def revised(work: Workspace, screen: Screen, found: list[Product]) -> list[Product]:
    """Exchanges a term for a like one that fits better, or drops it if it has become needless.
    Terms in the same controls stand in for each other, so only one of them changes at a time."""
    terms, inner = with_parts(found), {part for term in found for part in with_parts([term])[:-1]}
    basis, mix = work.fit(terms)
    targets, room = work.scaled(basis), work.span.room
    left, changes = without(basis, targets), dict[tuple[int, ...], tuple[float, Product, Product]]()
    for term in (term for term in found[:SHORTLIST] if term not in inner):
        own = mix[terms.index(term)] @ basis  # What only this term adds to the basis.
        own /= np.linalg.norm(own) + 1e-300
        slopes, options = targets @ own, [(NEEDLESS / room, Product())]
        if rivals := _rivals(work, screen, term, terms):
            columns = work.span.prepared(work.centred(rivals))
            shares, sizes = columns @ own, work.span.sizes(columns)
            sizes += shares**2 - squares(columns @ basis.T) + 1e-6 * sizes + 1e-9
            gains = squares(columns @ left.T + np.outer(shares, slopes)) / sizes
            options.append((gains.max() - 1 / room, rivals[gains.argmax()]))
        gain, better = max(options)
        if (gain := gain - slopes @ slopes) > changes.get(controls_in(term), (0,))[0]:
            changes[controls_in(term)] = gain, term, better
    swaps = {term: better for _, term, better in changes.values()}
    return [new for term in found if (new := swaps.get(term, term))]


def _rivals(work: Workspace, screen: Screen, term: Product, terms: list[Product]) -> list[Product]:
    """The product with one of its numeric controls in another shape."""
    found, controls = [], controls_in(term)
    for at, control in enumerate(controls if term[1:] else []):
        if work.menu.is_number(control) and controls.count(control) == 1:
            known = [each[0] for each in terms if controls_in(each) == (control,)]
            others = dict.fromkeys([*known, *screen.offer(control, True).mates])
            found += [product_of(*term[:at], other, *term[at + 1 :]) for other in others]
    return [each for each in found if each not in terms]


def recut(work: Workspace, found: list[Product]) -> list[Product]:
    """Moves each step to the value at which it fits best, with the coefficients held fixed."""
    terms, span, moved = with_parts(found), work.span, dict[Shape, Shape]()
    if not (steps := [term[0] for term in terms if len(term) == 1 and term[0].kind == "step"]):
        return found
    basis, mix = work.fit(terms)
    targets = work.scaled(basis)
    left, slopes = without(basis, targets), targets @ basis.T @ mix.T
    for step in steps:
        own = [at for at, term in enumerate(terms) if step in term]
        always = step._replace(at=-np.inf)
        others = [tuple(always if shape == step else shape for shape in terms[at]) for at in own]
        jumps = slopes[:, own] @ work.menu.columns.of(others) * span.roots
        x, (distinct, place) = span.values[step.control], work.menu.distinct(step.control)
        below = left + jumps * (x > step.at)
        losses = np.bincount(place, np.sum(below**2 - (below - jumps) ** 2, axis=0)).cumsum()
        moved[step] = step._replace(at=float(distinct[losses[:-1].argmin()]))
        left = below - jumps * (x > moved[step].at)
    return list(dict.fromkeys(product_of(*(moved.get(s, s) for s in term)) for term in found))
