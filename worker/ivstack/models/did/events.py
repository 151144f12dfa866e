"""The event study: mean effects by the time since treatment began, with bands and a test."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from ivstack.inference.joint import all_zero, correlation_of, largest_statistics
from ivstack.inference.variances.clustered import by_cluster
from ivstack.inference.variances.robust import t_test
from ivstack.models.did.effects import Sums, own_factor
from ivstack.numerics.arrays import Index
from ivstack.thresholds import FEW_UNITS


class EventStudy:
    def __init__(self, sums: Sums, clusters: Index, has_controls: bool) -> None:
        seen = np.flatnonzero(sums.counts.any(axis=1))
        self.periods = seen - len(sums.counts) // 2 - 1
        counts = sums.counts[seen]
        self.units, totals = np.count_nonzero(counts, axis=1), counts.sum(axis=1, keepdims=True)
        self.estimates = sums.gains[seen].sum(axis=1) / totals[:, 0]
        own = sums.gains[seen] - self.estimates[:, None] * counts
        parts = own, counts, sums.noise[seen], sums.scored[seen], sums.squares[seen] + counts**2
        own, counts, noise, scored, squares = (
            by_cluster(each, clusters) / totals for each in parts
        )
        self._parts = own * own_factor(counts) + scored
        self._errors = np.linalg.norm(self._parts, axis=1)
        """They allow for leverage, which matters in a period with few treated units."""
        self.std_errors = self._errors if has_controls else np.linalg.norm(own + noise, axis=1)
        self._treated = np.count_nonzero(counts, axis=1)
        support = squares.sum(axis=1) ** 2 / np.sum(squares**2, axis=1)
        self._freedom = np.where(self._treated > 1, np.maximum(support - 1, 1), np.nan)

    @cached_property
    def pretrend(self) -> dict[str, Any] | None:
        """The test of no effect in the periods before the base that enough units are seen in."""
        tested = (self.periods < 0) & (self._treated >= FEW_UNITS) & (self._errors > 0)
        if not tested.any():
            return None
        estimates = self.estimates[tested]
        errors = self._errors[tested]
        freedom = self._freedom[tested]
        p_values = np.array(list(map(t_test, estimates, errors, freedom)))
        correlation = correlation_of(self._parts[tested] @ self._parts[tested].T)
        p_value = all_zero(estimates / errors, p_values, correlation, freedom.min())
        return {"p_value": p_value, "periods": int(tested.sum())}

    def lines(self, level: float) -> list[dict[str, Any]]:
        """The uniform band holds all periods at once, by the largest of their t statistics."""
        parts = self._parts[self._treated > 1]
        draws = (
            largest_statistics(correlation_of(parts @ parts.T)) if len(parts) else np.ones((1, 1))
        )
        quantiles = {
            "confidence_interval": (1 + level) / 2,
            "uniform_band": ndtr(np.quantile(draws.max(axis=1), level)),
        }
        margins = {name: stdtrit(self._freedom, q) * self._errors for name, q in quantiles.items()}
        found = [
            {
                "period": period,
                "estimate": mean,
                "std_error": self.std_errors[at],
                "units": self.units[at],
            }
            | {name: {"lower": mean - m[at], "upper": mean + m[at]} for name, m in margins.items()}
            for at, (period, mean) in enumerate(zip(self.periods, self.estimates, strict=True))
        ]
        found.insert(
            int(np.sum(self.periods < 0)), {"period": -1, "estimate": 0, "std_error": None}
        )
        return found
