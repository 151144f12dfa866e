"""The partially linear IV model (Chernozhukov et al. 2018).

    Y = θ'D + g(X) + ε,    E[ε | Z, X] = 0

Its moment is (Z − E[Z|X]) · (Y − E[Y|X] − θ'(D − E[D|X])). A category with too many levels for
dummies, such as the judge, enters Z as a leniency.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from ivstack.inference.many_instruments import echoes
from ivstack.inference.moments import Moments
from ivstack.models.base import Columns, Model, Nuisance, Roles, Wording
from ivstack.models.pliv.leniency import leniency, level_means
from ivstack.numerics.arrays import Vector, squares
from ivstack.thresholds import FEW_LEVELS, MOST_DUMMIES
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.result import Result


class PartiallyLinear(Model):
    wording, is_linear_alone = Wording("partially linear IV"), True

    @cached_property
    def judges(self) -> list[str]:
        """The instruments that enter as a leniency."""
        levels, many = self.sample.levels, super().instrument_terms() > MOST_DUMMIES
        return [n for n in self.spec.instruments if many and len(levels.get(n, [])) > FEW_LEVELS]

    def plain(self, roles: Roles) -> tuple[str, ...]:
        return tuple(name for name in roles.instruments if name not in self.judges)

    def _pairs(self, roles: Roles) -> list[tuple[str, str]]:
        """The judge and the treatment of each leniency."""
        return list(product((n for n in roles.instruments if n in self.judges), roles.treatments))

    def leniencies(self, roles: Roles) -> tuple[str, ...]:
        return tuple(_LENIENCY(*pair) for pair in self._pairs(roles))

    def used(self, roles: Roles) -> Roles:
        return replace(roles, instruments=self.plain(roles) + self.leniencies(roles))

    def nuisances(self, roles: Roles) -> dict[str, Nuisance]:
        means = [
            Nuisance("outcome", roles.outcome, roles.controls),
            *(Nuisance("treatment", name, roles.controls) for name in roles.treatments),
            *(Nuisance("instrument", z, roles.controls) for z in self.used(roles).instruments),
        ]
        return {mean.target: mean for mean in means}

    def moments(self, roles: Roles, values: Columns, residuals: Columns) -> Moments:
        return self.echoed(self.used(roles).regression(residuals), roles, values, residuals)

    def echoed(self, moments: Moments, roles: Roles, values: Columns, left: Columns) -> Moments:
        """With the echoes of the leniencies, which are its last instruments."""
        if not (pairs := self._pairs(roles)):
            return moments
        noise = squares(np.array([values[_NOISE(*pair)] for pair in pairs]))
        own = echoes(np.array([left[name] for _, name in pairs]), noise)
        return replace(
            moments, echoes=np.pad(own, [(len(moments.instruments) - len(own), 0), (0, 0)])
        )

    def check_sample(self) -> None:
        for name in self.judges:
            if 2 * (levels := len(self.sample.levels[name])) > self.sample.size:
                raise ProblemError(
                    "too_few_rows",
                    f"Too few rows: the {levels:,} levels of the instrument '{name}' have under "
                    "two each. If it is a number, leave it out of 'categorical'.",
                )

    def instrument_terms(self) -> int:
        dummies = sum(len(self.sample.levels[name]) - 1 for name in self.judges)
        return super().instrument_terms() - dummies + len(self.judges) * len(self.spec.treatments)

    def instrument_columns(self) -> tuple[Columns, Columns]:
        plain = self.dummy_columns([n for n in self.spec.instruments if n not in self.judges])
        return ({**plain, **self.summaries(self.judges)}, {}) if self.judges else ({}, plain)

    def summaries(self, names: Sequence[str]) -> dict[str, Vector]:
        """One column for each. That of a category is the treatment's mean in each level."""
        sample, treatment = self.sample, self.sample.values[self.spec.treatments[0]]
        return {
            n: level_means(sample, n, treatment) if n in sample.levels else sample.values[n]
            for n in names
        }

    def instruments(self, linear: Sequence[str] | None) -> Sequence[str]:
        plain = [name for name in self.spec.instruments if name not in self.judges]
        return [*self.sample.dummies(plain), *self.judges] if linear is None else linear

    def made_columns(self, residuals: Columns) -> Columns:
        made: dict[str, Vector] = {}
        for judge, name in product(
            self.judges if self.spec.is_learned else [], self.spec.treatments
        ):
            found = leniency(self.sample, judge, residuals[name], self.spec.seed)
            made[_LENIENCY(judge, name)], made[_NOISE(judge, name)] = found
        return made

    def cautions(self, result: Result) -> Iterator[str]:
        for name in self.judges if self.spec.is_learned else []:
            yield (
                f"The {len(self.sample.levels[name]):,} levels of '{name}' entered as a leniency: "
                "the treatment's mean among other rows of the same level."
            )


_LENIENCY, _NOISE = "{} leniency for {}".format, "{} noise for {}".format
MODEL = PartiallyLinear
