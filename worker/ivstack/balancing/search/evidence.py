"""Whether a term explains more of the targets than chance would."""

import numpy as np
from scipy.special import chdtri

from ivstack.balancing.search.span import Span, without
from ivstack.balancing.search.workspace import Workspace
from ivstack.balancing.terms import Product
from ivstack.numerics.arrays import Matrix, Vector, squares, whitener
from ivstack.thresholds import PLAIN_BAR, PLAIN_DOUBT, PRIOR_UNITS, REFUSALS


def passing(work: Workspace, terms: list[Product], basis: Matrix, chance: float) -> list[Product]:
    """Those with a p-value under `chance`, given the `basis` and the better ones."""
    span, new, left = work.span, list[Product](), without(basis, work.targets)
    columns = work.centred(terms)
    floors, columns = 1e-8 * span.norms(columns) ** 2, span.prepared(columns)
    sizes, white, taken = span.sizes(columns, basis), work.white(left), span.taken(basis)
    bar, products = chdtri(len(left), chance), squares(columns @ white.T)
    for tried in range(len(terms)):
        free = span.room - len(basis)
        gains = products / np.where(sizes > floors, sizes, np.inf)
        if gains[best := gains.argmax()] * free < bar or tried - len(new) == REFUSALS:
            break
        unit, floors[best] = span.beyond(basis, columns[best]), np.inf
        robust, source = _chi_squared(span, unit, white, free, taken)
        # Where much confounding is left in a term's own rows, it swells the robust variance.
        if robust > bar or (robust > bar / PLAIN_DOUBT and source > bar * PLAIN_BAR):
            new.append(terms[best])
            basis, left = np.vstack([basis, unit]), without(unit[None], left)
            sizes, white = sizes - (columns @ unit) ** 2, work.white(left)
            products = squares(columns @ white.T)
    return new


def _chi_squared(span: Span, unit: Vector, white: Matrix, free: int, taken: float) -> Vector:
    """Wald's robust statistic for the term `unit`, and that of the source under equal errors.

    A robust covariance is far too small when few rows or clusters carry the term. So the statistic
    is no more than under equal correlation within clusters, and it is discounted as a t with that
    few degrees of freedom would be.
    """
    slopes, rows, found = white @ unit, len(unit), []
    rest = white - slopes[:, None] * unit
    own, by_row = rest @ rest.T / free, np.sum((rest[0] * unit) ** 2) + 1e-300
    for totals in span.totals(np.vstack([np.ones(rows), unit, unit**2, rest, rest * unit])):
        (sizes, sums, shares), (errors, scores) = totals[:3], np.split(totals[3:], 2)
        common = (errors @ errors.T / (1 - taken) - own * rows) / max(sizes @ sizes - rows, 1)
        plain = own + common * max(sums @ sums - 1, 0) if common.trace() > 0 else own
        between = min(sums @ sums * rows / (sizes @ sizes), 1)
        robust = scores @ scores.T / (1 - taken * between) + plain / 100
        statistic = min(np.sum((slopes @ whitener(each)) ** 2) for each in (plain, robust))
        units = PRIOR_UNITS + 1 / (shares @ shares)
        equal = max(plain[0, 0], own[0, 0] * robust[0, 0] / by_row, 1e-300)
        found.append([units * np.log1p(statistic / units), slopes[0] ** 2 / equal])
    return np.min(found, axis=0) if own.trace() > 1e-12 / free else np.full(2, np.inf)
