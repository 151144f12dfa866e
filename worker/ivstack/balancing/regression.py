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
from ivstack.inference.variances.leverage import adjust, row_factor, within_clusters
from ivstack.numerics.arrays import Index, Matrix, Vector, sums, whitener
from ivstack.numerics.pooled import Pooled


def balanced(basis: Basis, raw: Moments, stack: Moments) -> Moments:
    """`raw` holds the columns themselves, and `stack` what the learners leave of them."""
    targets, instruments = _left(basis, raw, stack)
    roots = np.sqrt(basis.weights)
    adjusted, freedom = _adjusted(basis, targets[1:], instruments, roots)
    targets /= roots
    y, d, z = targets[0], targets[1:], instruments
    moments = replace(stack, outcome=y, treatments=d, instruments=z, intercept=False)
    moments = replace(moments, hat=basis.fitting.hat)
    scored = replace(moments, instruments=adjusted)
    moments = replace(moments, adjusted=scored, freedom=freedom)
    if len(z) > len(targets) and not stack.learned and stack.echoes is None:
        return replace(moments, solved_by=_leave_out(moments, scored, roots, basis.clusters))
    return moments


def _left(basis: Basis, raw: Moments, stack: Moments) -> tuple[Matrix, Pooled]:
    """What the basis and the stack's fits leave of the outcome and treatments, times the root of
    the weights, and of the instruments."""
    given = Pooled.of(raw.instruments)
    rest = Pooled.of(stack.instruments)
    count = 1 + len(raw.treatments)
    pairs = [(raw.outcome, stack.outcome), *zip(raw.treatments, stack.treatments, strict=True)]
    spread: Vector | float = 1
    if pools := rest.pools:
        targets = _with_fits(basis, pairs)
        instruments = _with_fits(
            basis.pooled(pools), [*zip(given[pools.example], rest.values, strict=True)]
        )
        spread = np.sqrt(sums(pools.pool, basis.weights**2)) / pools.weights
    else:
        pairs += zip(given[:], rest.values, strict=True)
        targets, instruments = np.split(_with_fits(basis, pairs), [count], axis=1)
    if basis.is_flexible:
        for instrument, fit in zip(*instruments, strict=True):
            instrument -= share(instrument, fit, spread) * fit
    left = Pooled(instruments[0] / np.sqrt(pools.weights if pools else basis.weights), pools)
    if basis.is_flexible:
        # One share serves the outcome and the treatments, so that their errors still cancel.
        influence = _influence(targets[0, 1:], left.times(np.sqrt(basis.weights)))[:]
        contrast = np.r_[1, -influence @ targets[0, 0]]
        targets[1] *= share(contrast @ targets[0], contrast @ targets[1])
        return targets[0] - targets[1], left
    return targets[0], left


def _with_fits(basis: Basis, pairs: list[tuple[Vector, Vector]]) -> Matrix:
    """What the basis leaves of some columns and then, if it is flexible, of the stack's fits of
    them. `pairs` are each column and the stack's residual."""
    columns = np.empty((1 + basis.is_flexible, len(pairs), len(basis.weights)))
    for at, (column, residual) in enumerate(pairs):
        columns[-1, at] = column - residual
        columns[0, at] = column
    basis.fitting.left(columns.reshape(-1, len(basis.weights)), overwrite=True)
    return columns


def _adjusted(
    basis: Basis, treatments: Matrix, instruments: Pooled, roots: Vector
) -> tuple[Pooled, Vector]:
    """The instruments as they enter the variance, and the degrees of freedom."""
    weighted, count = instruments.times(roots), len(treatments)
    influence = _influence(treatments, weighted)
    hat = basis.fitting.hat(influence[:])
    if not (pools := instruments.pools):
        adjusted, freedom = adjust(hat, np.vstack([weighted.values, influence.values]), count)
        return Pooled(adjusted[:-count] / roots), freedom
    fitting, own = basis.pooled(pools).fitting, influence.compact()
    mixed = within_clusters(fitting.hat(own), np.vstack([weighted.compact(), own]), count)[0]
    found = Pooled(mixed[:-count] / np.sqrt(pools.weights), pools, row_factor(hat))
    return found, adjust(hat, influence[:], count)[1]


def _leave_out(
    whole: Moments, scored: Moments, roots: Vector, clusters: Sequence[Index]
) -> Moments:
    """2SLS is biased as if each row's treatments had a part in the fit of L − T − 1 of its L
    instruments, so that part is taken out. The adjusted instruments allow for the basis's part."""
    d = whole.treatments * roots
    z, adjusted = (Pooled.of(each.instruments).times(roots) for each in (whole, scored))
    mix = whitener(z.gram()).T
    z, adjusted = z.mixed(mix), adjusted.mixed(mix)
    share = max(1 - (len(d) + 1) / max(len(z), 1), 0)
    slopes, own = z.cross(d), share * own_part(adjusted, d, clusters)
    fitted = z.mixed(slopes)[:]
    rest, ways = d - fitted, [min(clusters, key=np.max)] if clusters else []
    noise = share * np.sum(own_part(adjusted, rest, ways) * rest, axis=1)
    found = replace(whole, instruments=(fitted - own) / roots, echoes=echoes(rest, noise) / roots)
    scored = replace(scored, instruments=(adjusted.mixed(slopes)[:] - own) / roots)
    return replace(found, adjusted=scored)


def _influence(treatments: Matrix, instruments: Pooled) -> Pooled:
    """The weight of each row's outcome in 2SLS."""
    root = whitener(instruments.gram())
    return instruments.mixed(solver(instruments.cross(treatments) @ root) @ root.T)
