"""Partially linear IV with a learned instrument (Ahrens, Hansen, Schaffer and Wiemann 2024).

    Y = θ'D + g(X) + ε,    E[ε | Z, X] = 0

With p = E[D|X,Z] and m = E[p|X], its moment is (p − m) · (Y − E[Y|X] − θ'(D − m)). Since m is
learned from the fit of p and not from D, their difference holds next to nothing of the controls.
A category with many levels, such as the judge, enters beside p − m as a leniency.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from ivstack.balancing import regression
from ivstack.balancing.basis import Basis
from ivstack.balancing.search import Confounded
from ivstack.inference.moments import Moments
from ivstack.models.base import Columns, Model, Nuisance, Roles, Wording
from ivstack.models.flexible_iv.leniency import leniency, level_means, needs_leniency
from ivstack.numerics.arrays import Rows
from ivstack.thresholds import MOST_DUMMIES, MOST_VALUES
from ivstack_schemas.result import Estimate


class FlexibleIV(Model):
    wording = Wording(
        "partially linear IV with a learned instrument",
        first_stage="first-stage F of the learned instrument",
    )

    @cached_property
    def _judges(self) -> list[str]:
        return [name for name in self.spec.instruments if needs_leniency(self.sample, name)]

    def _split(self, roles: Roles) -> tuple[tuple[str, ...], list[tuple[str, str]]]:
        """The instruments that the learners see, and the judge and treatment of each leniency."""
        judges = [name for name in roles.instruments if name in self._judges]
        plain = tuple(name for name in roles.instruments if name not in judges)
        return plain, list(product(judges, roles.treatments))

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        plain, pairs = self._split(roles)
        means = {roles.outcome: Nuisance("outcome", roles.outcome, roles.controls)}
        for name in roles.treatments:
            p = Nuisance("treatment", name, roles.controls + plain) if plain else None
            means |= {_BEST(name): p} if p else {}
            means[name] = Nuisance("treatment", name, roles.controls, through=p)
        names = (_LENIENCY(*pair) for pair in pairs)
        return means | {name: Nuisance("instrument", name, roles.controls) for name in names}

    def moments(self, roles: Roles, values: Columns, residuals: Columns) -> Moments:
        plain, pairs = self._split(roles)
        instruments = [residuals[d] - residuals[_BEST(d)] for d in roles.treatments if plain]
        echoes = [0 * each for each in instruments]
        for judge, name in pairs:
            noise, own = values[_NOISE(judge, name)], residuals[name]
            instruments.append(residuals[_LENIENCY(judge, name)])
            echoes.append(own * np.linalg.norm(noise) / np.linalg.norm(own))
        return Moments(
            outcome=residuals[roles.outcome],
            treatments=np.array([residuals[name] for name in roles.treatments]),
            instruments=np.array(instruments),
            learned=bool(plain),
            echoes=np.array(echoes) if pairs else None,
        )

    def confounded(self, roles: Roles, values: Columns) -> Confounded:
        plain, pairs = self._split(roles)
        sources = (*plain, *(_LENIENCY(*pair) for pair in pairs))
        return super().confounded(replace(roles, instruments=sources), values)

    def balanced(
        self, basis: Basis, rows: Rows, roles: Roles, values: Columns, residuals: Columns
    ) -> Moments:
        """A learned instrument holds other rows' errors, and taking the basis out would bring each
        row's own back in. So it starts from p − m, in which those errors have cancelled."""
        (plain, pairs), stack = self._split(roles), self.moments(roles, values, residuals)
        learned = list(stack.instruments[: len(stack.instruments) - len(pairs)])
        if not basis.is_flexible and len(self.sample.dummies(plain)) == len(learned):
            # Linear learners have nothing to learn from one instrument for each treatment.
            learned = list(self.sample.dummy_columns(plain).values())
        instruments = np.array(learned + [values[_LENIENCY(*pair)] for pair in pairs])
        raw = replace(replace(roles, instruments=()).regression(values), instruments=instruments)
        return regression.balanced(basis, raw.take(rows), stack.take(rows))

    def instrument_terms(self) -> int:
        dummies = sum(len(self.sample.levels[name]) - 1 for name in self._judges)
        return super().instrument_terms() - dummies + len(self._judges) * len(self.spec.treatments)

    def instrument_columns(self) -> tuple[Columns, Columns]:
        """The one column of a category is the treatment's mean in each level."""
        sample, treatment = self.sample, self.sample.values[self.spec.treatments[0]]
        own = {
            n: level_means(sample, n, treatment) if n in sample.levels else sample.values[n]
            for n in self.spec.instruments
        }
        most = max(min(MOST_DUMMIES, MOST_VALUES / sample.size), len(own))
        return own, super().instrument_columns()[1] if super().instrument_terms() <= most else {}

    def instruments(self, linear: Sequence[str]) -> Sequence[str]:
        return sorted(self.spec.instruments, key=self._judges.__contains__)

    def made_columns(self, residuals: Columns) -> Columns:
        made: dict[str, np.ndarray] = {}
        for judge, name in product(self._judges, self.spec.treatments):
            found = leniency(self.sample, judge, residuals[name], self.spec.seed)
            made[_LENIENCY(judge, name)], made[_NOISE(judge, name)] = found
        return made

    def instrument_names(self, roles: Roles) -> tuple[str, ...]:
        plain, pairs = self._split(roles)
        learned = [f"learned for {name}" for name in roles.treatments if plain]
        return *learned, *(_LENIENCY(*pair) for pair in pairs)

    def cautions(self, headline: Sequence[Estimate]) -> Iterator[str]:
        for name in self._judges:
            yield (
                f"The {len(self.sample.levels[name]):,} levels of '{name}' entered as a leniency: "
                "the treatment's mean among other rows of the same level."
            )


_BEST = "{} | instruments".format
_LENIENCY, _NOISE = "{} leniency for {}".format, "{} noise for {}".format
MODEL = FlexibleIV
