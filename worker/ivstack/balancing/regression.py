"""The balanced moments of a partially linear model.

Given E[ε | Z, X] = 0, any function of all the rows' Z and X is a valid instrument, so it needs no
cross-fitting. Here it is made exactly orthogonal to the basis in the sample. Whatever part of the
confounding lies in the basis then cancels, however badly the learners have fitted it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ivstack.balancing.basis import Basis, share
from ivstack.inference.many_instruments import echoes, own_part
from ivstack.inference.moments import Moments
from ivstack.inference.two_stage import solver
from ivstack.inference.variances.leverage import adjust
from ivstack.numerics.arrays import Index, Matrix, Vector, whitener


def balanced(basis: Basis, raw: Moments, stack: Moments) -> Moments:
    """`raw` holds the columns themselves, and `stack` what the learners leave of them."""
    targets, instruments = _left(basis, raw, stack)
    influence, roots = _influence(targets[1:], instruments), np.sqrt(basis.weights)
    hat = basis.fitting.hat(influence)
    adjusted, freedom = adjust(hat, np.vstack([instruments, influence]), len(influence))
    for columns in (targets, instruments, adjusted):
        columns /= roots
    y, d, z = targets[0], targets[1:], instruments
    moments = replace(stack, outcome=y, treatments=d, instruments=z, intercept=False)
    scored = replace(moments, instruments=adjusted[: len(z)])
    moments = replace(moments, adjusted=scored, freedom=freedom)
    if len(z) > len(targets) and not stack.learned and stack.echoes is None:
        return replace(moments, solved_by=_leave_out(moments, scored, roots, basis.clusters))
    return moments


def _left(basis: Basis, raw: Moments, stack: Moments) -> tuple[Matrix, Matrix]:
    """What the basis and the stack's fits leave of the outcome and treatments, and of the rest."""
    columns, count = raw.columns, 1 + len(raw.treatments)
    width = len(columns)
    columns = np.vstack([columns, columns - stack.columns]) if basis.is_flexible else columns
    targets, instruments, fits = np.split(basis.fitting.left(columns), [count, width])
    if basis.is_flexible:
        for instrument, fit in zip(instruments, fits[count:], strict=True):
            instrument -= share(instrument, fit) * fit
        # One share serves the outcome and the treatments, so that their errors still cancel.
        contrast = np.r_[1, -_influence(targets[1:], instruments) @ targets[0]]
        targets -= share(contrast @ targets, contrast @ fits[:count]) * fits[:count]
    return targets.copy(), instruments.copy()  # So that the fits can be freed.


def _leave_out(
    whole: Moments, scored: Moments, roots: Vector, clusters: Sequence[Index]
) -> Moments:
    """2SLS is biased as if each row's treatments had a part in the fit of L − T − 1 of its L
    instruments, so that part is taken out. The adjusted instruments allow for the basis's part."""
    d, z = whole.treatments * roots, whole.instruments * roots
    mix = whitener(z @ z.T).T
    z, adjusted = mix @ z, mix @ (scored.instruments * roots)
    share = max(1 - (len(d) + 1) / max(len(z), 1), 0)
    slopes, own = d @ z.T, share * own_part(adjusted, d, clusters)
    rest, ways = d - slopes @ z, [min(clusters, key=np.max)] if clusters else []
    noise = share * np.sum(own_part(adjusted, rest, ways) * rest, axis=1)
    found = replace(
        whole, instruments=(slopes @ z - own) / roots, echoes=echoes(rest, noise) / roots
    )
    return replace(found, adjusted=replace(scored, instruments=(slopes @ adjusted - own) / roots))


def _influence(treatments: Matrix, instruments: Matrix) -> Matrix:
    """The weight of each row's outcome in 2SLS."""
    root = whitener(instruments @ instruments.T)
    return np.dot(solver(treatments @ instruments.T @ root) @ root.T, instruments)
