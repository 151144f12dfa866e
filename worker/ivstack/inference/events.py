"""Outcomes that most rows share. A standard error then comes from the few rows that differ, and is
far too small when an arm happens to have none."""

import numpy as np

from ivstack.numerics.arrays import Mask, Vector


def rare_rows(outcome: Vector) -> Mask | None:
    """Those that differ from the usual value, if at least half of the rows have one."""
    others = outcome != np.quantile(outcome, 0.5, method="lower")
    return others if others.mean() <= 0.5 else None


def events(influence: Vector, rare: Mask) -> float:
    """The number of equal rows that the `influence` is worth, times the share of events in them."""
    if not influence.any():
        return np.nan
    shares = (influence / np.abs(influence).max()) ** 2
    return min(shares @ rare, shares @ ~rare) * shares.sum() / (shares @ shares)
