"""The few terms that account for the distance between the headline and the linear estimate.

They are added to the linear regression one at a time, each time the one that brings it closest to
the headline. The candidates are the terms of the balancing basis, gathered by their controls.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, pairwise, product

import numpy as np
from scipy.special import ndtri

from ivstack.balancing.basis import KEPT_VALUES, Basis
from ivstack.balancing.search import Choice
from ivstack.balancing.search.menu import controls_in, product_of, with_parts
from ivstack.balancing.terms import Product, Shape
from ivstack.data.cells import Control
from ivstack.design import Design
from ivstack.inference.moments import Moments
from ivstack.inference.score import Score
from ivstack.inference.two_stage import solver
from ivstack.numerics.arrays import Vector, whitener
from ivstack.numerics.pooled import Pooled
from ivstack.thresholds import (
    GAP_LEFT,
    GAP_STEP,
    GAP_TERMS,
    LEVEL,
    MOST_SLOPES,
    MOVED,
    PLAIN_TERM,
    TRIPLE_TERM,
)
from ivstack_schemas.appendix import Gap


def gap(
    design: Design, basis: Basis, choice: Choice, moments: Moments, scores: tuple[Score, Score]
) -> list[Gap]:
    """`moments` are those of the linear estimate, and `scores` are its own and the headline's."""
    linear, headline = scores
    distances = np.abs(headline.estimates - linear.estimates)
    chance = ndtri(1 - LEVEL / 2) * np.sqrt(
        np.diag(design.variance.meat(linear.parts - headline.parts))
    )
    far = np.flatnonzero(
        distances > np.maximum(chance, MOVED * design.linear_variance.std_errors(linear))
    )
    if not len(far):
        return []
    columns = basis.cells.controls.columns
    categories = design.sample.categories(design.reach.controls)
    sloped = (
        " × ".join([categories[at].name, *(columns[shape.control].name for shape in term)])
        for at, term in choice.slopes
    )
    slopes, found = " and ".join(dict.fromkeys(sloped)), list[Gap]()
    # The padding is tried only if the found terms fall short, and only where that costs little.
    small = len(basis.points.cell) * basis.width <= KEPT_VALUES / 2
    for terms in [choice.found, *([choice.found + choice.padding] if small else [])]:
        fits, found = _Fits(basis, terms, moments), []
        for at in far.tolist():
            aim, name = headline.estimates[at], design.spec.treatments[at]
            path = [
                ("", linear.estimates[at]),
                *([(slopes, fits.estimates([])[at])] if slopes else []),
            ]
            path += _path(fits, at, aim, distances[at])
            if abs(path[-1][1] - aim) < (1 - GAP_STEP) * distances[at]:
                steps = pairwise(path)
                found += [
                    Gap(term=t, shift=b - a, estimate=b, treatment=name) for (_, a), (t, b) in steps
                ]
        if abs(path[-1][1] - aim) < distances[at] / 2:
            break
    return found


def _path(fits: "_Fits", treatment: int, aim: float, whole: float) -> Iterator[tuple[str, float]]:
    """Each term's name, and the estimate once it is added."""
    taken, left = list[Product](), abs(fits.estimates([])[treatment] - aim)
    options = dict(fits.options)
    for _ in range(GAP_TERMS):
        if left < GAP_LEFT * whole or not options:
            return
        found = {name: fits.estimates(taken + own)[treatment] for name, own in options.items()}
        gains = {name: left - abs(estimate - aim) for name, estimate in found.items()}
        name = max(gains, key=lambda n: gains[n] * fits.merits[n])
        if not gains[name] > GAP_STEP * whole:
            return
        taken, left = taken + options.pop(name), left - gains[name]
        yield name, found[name]


class _Fits:
    """The linear estimate with any of the candidates added, from one pass over the rows."""

    def __init__(self, basis: Basis, terms: Sequence[Product], moments: Moments) -> None:
        columns = basis.cells.controls.columns
        groups = defaultdict[tuple[int, ...], list[Product]](list)
        for term in terms:
            groups[tuple(sorted({*controls_in(term)}))].append(term)
        keys = dict.fromkeys([*groups, *(pair for key in groups for pair in combinations(key, 2))])
        plain = dict(_plain([(at, columns[at]) for at in key]) for key in keys)
        self.options = {
            _name([columns[at] for at in key], own): with_parts(own) for key, own in groups.items()
        } | plain
        self.merits = {
            name: (1 if name in plain else PLAIN_TERM)
            * (TRIPLE_TERM if max(map(len, own), default=0) > 2 else 1)
            for name, own in self.options.items()
        }
        every = list(dict.fromkeys(term for own in self.options.values() for term in own))
        self._place = {term: at for at, term in enumerate(every)}
        basis = replace(basis, terms=basis.terms.with_products(every))

        points, roots = basis.points, np.sqrt(basis.weights)
        targets = np.array(list(map(points.absorb, moments.targets)))
        z = Pooled.of(moments.instruments)
        if points.absorber:
            z = (
                Pooled(np.array([points.absorb(each[:]) for each in z]))
                if any(e.slopes for e in basis.fixed_effects)
                else z
            )
        gram, cross = basis.fitting.products([points.totals(x[:]) for x in (*targets, *z)], True)
        targets, z = targets * roots, z.times(roots)
        own = np.block([[targets @ targets.T, z.cross(targets)], [z.cross(targets).T, z.gram()]])
        # The linear terms are taken out of all the others.
        joint, count = np.block([[gram, cross.T], [cross, own]]), len(basis.conditioner)
        shared = joint[count:, :count] @ whitener(gram[:count, :count])
        self._joint = joint[count:, count:] - shared @ shared.T
        self._norms = np.sqrt(np.diag(gram))[count:]
        self._targets = len(targets)

    def estimates(self, terms: Sequence[Product]) -> Vector:
        used = [self._place[t] for t in dict.fromkeys(terms)]
        start = len(self._place)
        count = self._targets
        fitted = self._joint[start:, used] @ whitener(
            self._joint[np.ix_(used, used)], self._norms[used]
        )
        left = self._joint[start:, start:] - fitted @ fitted.T
        slopes = left[:count, count:] @ whitener(left[count:, count:])
        return solver(slopes[1:]) @ slopes[0]


def _plain(controls: list[tuple[int, Control]]) -> tuple[str, list[Product]]:
    """The square of one control, or the product of several, as a formula would give it."""
    shapes = [
        [Shape(at, "level", level) for level in range(c.levels)]
        if c.levels > 2
        else [Shape(at, "line")]
        for at, c in controls
    ]
    name = " × ".join(control.name for _, control in controls)
    if len(controls) == 1:
        name, shapes = f"{name}²", shapes * 2
    return name, with_parts([product_of(*each) for each in islice(product(*shapes), MOST_SLOPES)])


def _name(controls: list[Control], terms: list[Product]) -> str:
    names = [control.name for control in controls]
    if all(shape.kind == "step" for term in terms for shape in term):
        return f"steps in {' × '.join(names)}"
    return f"a nonlinear term in {' × '.join(names)}"
