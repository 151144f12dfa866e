"""Levels that lie wholly in one fold, as a cluster's own dummy does.

No learner can have seen their effects, so they are taken out as fixed effects.
"""

import numpy as np

from ivstack.arrays import Index, Matrix, Vector
from ivstack.data.cells import Controls
from ivstack.design.projection import Projection
from ivstack.learners.polynomial.terms import Dictionary, Term


class UnseenLevels:
    def __init__(self, controls: Controls, cells_by_fold: list[Index], weights: Vector) -> None:
        terms: list[Term] = []
        for at, column in enumerate(controls.columns):
            if column.levels:
                codes = controls.values[at].astype(np.intp)
                seen = [np.bincount(codes[c], minlength=column.levels) > 0 for c in cells_by_fold]
                terms += [((at, int(code)),) for code in np.flatnonzero(np.sum(seen, axis=0) == 1)]
        self.names = {controls.names[term[0][0]] for term in terms}
        self._projection = None
        if terms:
            slots = controls.take(np.concatenate(cells_by_fold))
            self._projection = Projection(Dictionary(terms), slots, np.arange(slots.size), weights)

    def absorb(self, values: Matrix) -> Matrix:
        return self._projection.residuals(list(values)) if self._projection else values
