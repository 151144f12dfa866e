"""A scenario's balancing basis, on the whole sample or on a subgroup."""

from functools import cache

import numpy as np

from ivstack.analyses.subgroups import Subgroup
from ivstack.balancing.basis import Basis
from ivstack.balancing.search import Choice
from ivstack.balancing.search.slopes import sloped
from ivstack.balancing.terms import Evaluation, Shapes, Terms
from ivstack.data.cells import Cells
from ivstack.data.fixed_effects import merged
from ivstack.design import Design
from ivstack.design.scenarios import Scenario
from ivstack.diagnostics.proof import Proof
from ivstack.inference.moments import Moments
from ivstack.learners.base import Predictor
from ivstack.learners.constraints import forbidden_pairs
from ivstack.models.base import Columns
from ivstack.numerics.arrays import Rows
from ivstack.thresholds import ROWS_PER_TERM, SEARCH_COST
from ivstack_schemas.result import BALANCED, ConstraintCheck


class Balancer:
    def __init__(self, design: Design, scenario: Scenario, choice: Choice) -> None:
        self._design, self._scenario, self._choice = design, scenario, choice
        self._cells = design.cells(scenario.roles.controls)
        self._shapes, self._bases = Shapes(self._cells.controls), dict[object, Basis | None]()

    def moments(self, part: Subgroup | None, residuals: Columns) -> Moments | None:
        """None in a subgroup that is too small for the basis. `residuals` are the stack's."""
        design, roles, rows = self._design, self._scenario.roles, part.rows if part else slice(None)
        if part not in self._bases:
            self._bases[part] = self._basis(part, rows)
        basis = self._bases[part]
        if basis is None:
            return None
        return design.model.balanced(basis, rows, roles, design.values, residuals)

    @property
    def whole(self) -> Basis | None:
        return self._bases.get(None)

    def _basis(self, part: Subgroup | None, rows: Rows) -> Basis | None:
        design, sample, choice = self._design, self._design.sample, self._choice
        categories = sample.categories(design.reach.controls) if choice.slopes else []
        columns = cache(lambda: Evaluation(self._shapes, self._cells.controls.values))
        slopes = [sloped(categories[at], s, columns(), self._cells.cell) for at, s in choice.slopes]
        effects = merged([*sample.fixed_effects, *slopes]) if slopes else sample.fixed_effects
        padding = choice.padding
        if part:
            effects, share = [each.take(rows) for each in effects], len(part.rows) / sample.size
            padding = padding[: int(share * len(padding))]
            room = len(part.rows) - sum(each.size - 1 for each in effects)
            if room < ROWS_PER_TERM * (len(design.linear.conditioner) + len(choice.found)):
                return None
        return Basis(
            Terms(self._shapes, choice.found + padding),
            design.linear.conditioner,
            Cells(self._cells.controls, self._cells.cell[rows]),
            sample.weights[rows],
            effects,
            (part or design).variance.clusters,
            is_flexible=bool(design.reach.controls),
            padding=len(padding),
            overfit=SEARCH_COST * len(choice.found) / sample.size,
        )

    def constraint_checks(self) -> list[ConstraintCheck]:
        """A random sum of the terms has any interaction that one of them has."""
        controls, terms = self._cells.controls, self._choice.found + self._choice.padding
        pairs = sorted(forbidden_pairs(self._scenario.forbidden_interactions, controls.names))
        mix = np.random.default_rng(0).normal(size=len(terms)) / max(len(terms), 1) ** 0.5
        predictor = Predictor(lambda values: mix @ Evaluation(self._shapes, values).of(terms))
        found = Proof(controls, pairs, [0]).check(predictor, "The balancing basis")
        return [
            ConstraintCheck(learner=BALANCED, pair=list(pair), max_double_difference=largest)
            for pair, largest in zip(pairs, found, strict=True)
        ]
