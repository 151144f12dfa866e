"""How the rows of a drawn study are grouped, and how they depend on each other."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.drawn.functions import standard
from ivstack.numerics.arrays import Index, Vector
from ivstack.numerics.grouping import Grouping


@dataclass
class Layout:
    frame: pd.DataFrame
    """The covariates."""
    clusters: dict[str, Index] = field(default_factory=dict)
    fixed_effects: dict[str, Index] = field(default_factory=dict)
    sloped: Grouping | None = None
    """Levels that have slopes of their own."""

    def noise(self, random: Generator, share: float) -> Vector:
        """Standard normal, with this share of its variance in common within the clusters."""
        own, ways = random.normal(size=len(self.frame)), list(self.clusters.values())
        if "year" in self.fixed_effects:  # It is serial, since the effects would absorb a constant.
            series = own.reshape(ways[0].max() + 1, -1)
            for year in range(1, series.shape[1]):
                series[:, year] = (
                    share * series[:, year - 1] + (1 - share**2) ** 0.5 * series[:, year]
                )
        if "year" in self.fixed_effects or not ways:
            return own
        common = sum(random.normal(size=each.max() + 1)[each] for each in ways) / len(ways) ** 0.5
        return share**0.5 * common + (1 - share) ** 0.5 * own

    def spec(self) -> dict[str, Any]:
        effects = [f"{n}[year]" if self.sloped and n == "unit" else n for n in self.fixed_effects]
        return {"cluster": list(self.clusters) or None, "fixed_effects": effects}


def rows(random: Generator, frame: pd.DataFrame) -> Layout:
    return Layout(frame)


def clusters(random: Generator, frame: pd.DataFrame) -> Layout:
    """They differ in size, and some covariates are those of the cluster."""
    sizes = random.lognormal(0, 0.5, random.integers(30, min(len(frame) // 4, 200)))
    cluster = pd.factorize(random.choice(len(sizes), len(frame), p=sizes / sizes.sum()))[0]
    for name in list(frame.select_dtypes(float))[: random.integers(3)]:
        frame[name] = frame[name].to_numpy()[cluster]
    return Layout(frame, {"cluster": cluster})


def panel(random: Generator, frame: pd.DataFrame) -> Layout:
    """Like rows are put into one unit, so that their covariates persist."""
    years = random.integers(4, min(len(frame) // 30, 20))
    frame = frame.iloc[: len(frame) // years * years]
    likeness = standard(frame.select_dtypes(float).rank().iloc[:, :2].sum(axis=1).to_numpy())
    order = np.argsort(likeness + random.uniform(0.2, 1) * random.normal(size=len(frame)))
    order = random.permuted(order.reshape(-1, years), axis=1).ravel()
    unit, year = np.divmod(np.arange(len(frame)), years)
    return Layout(
        frame.iloc[order].reset_index(drop=True), {"unit": unit}, {"unit": unit, "year": year}
    )


def two_way(random: Generator, frame: pd.DataFrame) -> Layout:
    counts = {name: random.integers(30, 80) for name in ("firm", "market")}
    return Layout(
        frame, {n: pd.factorize(random.integers(c, size=len(frame)))[0] for n, c in counts.items()}
    )


def trends(random: Generator, frame: pd.DataFrame) -> Layout:
    """A panel in which each unit has a trend."""
    found = panel(random, frame)
    unit, year = found.fixed_effects.values()
    return replace(found, sloped=Grouping("", unit, slopes={"": standard(1.0 * year)}))


def strata(random: Generator, frame: pd.DataFrame) -> Layout:
    return Layout(frame, fixed_effects={"stratum": _levels(random, len(frame), 5, 20)})


def groups(random: Generator, frame: pd.DataFrame) -> Layout:
    """One covariate is a large category, in each of whose levels another has its own slope."""
    level, column = _levels(random, len(frame), 10, 35), frame.select_dtypes(float).iloc[:, 0]
    slope = np.clip(standard(column.to_numpy()), -4, 4)
    return Layout(
        frame.assign(group=level.astype(str)), sloped=Grouping("", level, slopes={"": slope})
    )


def _levels(random: Generator, rows: int, least: int, rows_each: int) -> Index:
    sizes = random.lognormal(0, 0.3, random.integers(least, rows // rows_each))
    return pd.factorize(random.choice(len(sizes), rows, p=sizes / sizes.sum()))[0]


LINEAR, ARMS = ["pliv", "plr", "flexible_iv"], ["late", "ate", "att"]
LAYOUTS = {
    "rows": (rows, LINEAR + ARMS, 3),
    "clusters": (clusters, LINEAR + ARMS, 2),
    "panel": (panel, LINEAR + ARMS, 2),
    "two-way": (two_way, LINEAR + ARMS, 2),
    "strata": (strata, LINEAR + ARMS, 1),
    "groups": (groups, LINEAR + ARMS, 1),
    "trends": (trends, LINEAR, 2),
    "judges": (strata, ["pliv", "flexible_iv"], 3),
    "rare arm": (rows, ARMS, 2),
    "three arms": (rows, ["ate"], 5),
}
"""Each with the models that it suits, and its weight in their draws."""
