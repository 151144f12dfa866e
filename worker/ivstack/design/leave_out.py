"""The moments of the rows LIML and UJIVE. A categorical instrument is absorbed like a fixed
effect, so that thousands of judges need no dummies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ivstack.balancing.basis import Basis
from ivstack.balancing.terms import Shapes, Terms
from ivstack.data.cells import Cells
from ivstack.data.sample import Sample
from ivstack.design.linear import Linear, Target
from ivstack.inference.many_instruments import Fit, echoes, liml, ujive
from ivstack.inference.moments import Moments
from ivstack.numerics.arrays import whitener
from ivstack.numerics.grouping import Grouping
from ivstack.numerics.leverage import leverage
from ivstack.numerics.points import Points
from ivstack.numerics.pooled import Column, Pooled, stacked
from ivstack_schemas.spec import Spec


def leave_out_moments(
    sample: Sample, spec: Spec, cells: Cells, linear: Linear, known: Mapping[str, Target]
) -> tuple[Moments, Moments]:
    values, weights, roots = sample.values, sample.weights, np.sqrt(sample.weights)
    targets = np.array([values[name] for name in (spec.outcome, *spec.treatments)])
    numbers = [known[name].values for name in spec.instruments if name not in sample.levels]
    judges = [
        Grouping(n, values[n].astype(np.intp)) for n in spec.instruments if n in sample.levels
    ]

    def fit(own: Linear, effects: Sequence[Grouping], more: Sequence[Column]) -> Fit:
        terms = Terms(Shapes(cells.controls), [])
        fitting = Basis(terms, own.conditioner, cells, weights, effects).fitting
        left, found = fitting.left(targets), fitting.leverage()
        if more:
            rest = fitting.left_of(Pooled.of(stacked(more)))
            rest = rest.mixed(whitener(rest.gram()).T)
            left, found = left - rest.mixed(rest.cross(left))[:], found + rest.squares()
        return Fit(left, found + (leverage(effects, weights) if effects else 0))

    every = [*sample.fixed_effects, *judges]
    wider = Linear(cells.controls, Points(cells.cell, weights, every)) if judges else linear
    short, long = fit(linear, sample.fixed_effects, []), fit(wider, every, numbers)
    (y, *_), d, fits = short.left, short.left[1:], ujive(short, long)
    # UJIVE's estimate is from the columns themselves, and its errors from their residuals.
    ours, theirs = (
        np.linalg.lstsq(fits @ each[1:].T, fits @ each[0])[0]
        for each in (short.left, targets * roots)
    )
    echo = echoes(d, long.left[1:] ** 2 @ np.maximum(long.leverage - short.leverage, 0)) / roots
    plain = Moments(y / roots, d / roots, (d - long.left[1:]) / roots, intercept=False)
    return (
        replace(plain, instruments=liml(short, long) / roots, adjusted=plain),
        Moments((y + (theirs - ours) @ d) / roots, d / roots, fits / roots, False, echoes=echo),
    )
