"""One study: its data, the spec that a user would write, its effect, and the oracle's answer.

The oracle knows every conditional mean but the fixed effects, and solves the textbook equation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, ndtr

from benchmarks.drawn.covariates import covariates
from benchmarks.drawn.functions import confounding, standard, terms
from benchmarks.drawn.layouts import ARMS, LAYOUTS, LINEAR, Layout
from ivstack.inference.moments import Moments
from ivstack.inference.regressions import Regressions
from ivstack.inference.two_stage import two_stage
from ivstack.inference.variances import variance_of
from ivstack.inference.variances.robust import t_interval
from ivstack.numerics.absorption import Absorber
from ivstack.numerics.arrays import Vector
from ivstack.numerics.grouping import Grouping


@dataclass(frozen=True)
class Drawn:
    model: str
    layout: str
    frame: pd.DataFrame
    spec: dict[str, Any]
    effect: float
    oracle: tuple[float, float, float]
    """Its estimate, its standard error and the width of its interval."""


@dataclass(frozen=True)
class _Parts:
    source: Vector
    """The confounding in the instrument, or else in the treatment."""
    treatment: Vector
    outcome: Vector
    effects: Vector
    """Each row's effect of the treatment."""
    luck: Vector
    """Standard normal. It is the source's own variation."""
    shock: Vector
    """Standard normal. It moves both the treatment and the outcome, if there is an instrument."""
    error: Vector


def begin(seed: int, sources: dict[str, str]) -> tuple[Generator, str, str]:
    """A study's source of chance, its model and its layout."""
    random = np.random.default_rng([seed, len(sources)])
    model = random.choice(LINEAR + ARMS)
    name = random.choice(
        [n for n, (_, suits, k) in LAYOUTS.items() if model in suits for _ in range(k)]
    )
    return random, model, name


def draw(seed: int, sources: dict[str, str], rows: int | None = None) -> Drawn:
    random, model, name = begin(seed, sources)
    size = int(np.exp(random.uniform(np.log(500), np.log(4000)))) * (3 if name == "rare arm" else 1)
    layout = LAYOUTS[name][0](random, covariates(random, sources, rows or size))
    x = layout.frame.loc[:, layout.frame.nunique() > 1].add_prefix("x_")
    arms, spec = model in ARMS, layout.spec()
    if arms and name == "panel":  # These models take the year as a control.
        x["x_period"], spec["fixed_effects"] = layout.fixed_effects["year"].astype(str), []
    absorbed = [Grouping("", v) for v in layout.fixed_effects.values() if spec["fixed_effects"]]
    absorbed += [layout.sloped] if layout.sloped else []
    parts, weights = _parts(random, x, layout, absorbed), np.ones(len(x))
    if random.random() < 0.3:
        weights, spec["weights"] = random.lognormal(0, 0.5, len(x)), "w"
    columns, shares, moments = (_two_arms if arms else _linear)(
        random, model, parts, name, bool(absorbed)
    )
    spec |= {"model": model, "outcome": "y", "treatments": ["d"], "controls": list(x)}
    spec |= {"instruments": ["z"] if "z" in columns else []}
    spec |= {"categorical": list(x.select_dtypes(exclude=float))}
    spec["categorical"] += {"judges": ["z"], "three arms": ["d"]}.get(name, [])
    frame = x.assign(**columns, **layout.clusters | layout.fixed_effects, w=weights)
    if absorbed and not arms:
        moments = moments.within(Absorber(absorbed, weights).each, intercept=True)
    variance = variance_of(len(x), list(layout.clusters.values()), 1)
    score = two_stage(Regressions(moments, weights, variance))
    estimate, error = score.estimates[0], variance.std_errors(score)[0]
    lower, upper = t_interval(estimate, error, variance.degrees_of_freedom, 0.95)
    effect = np.average(parts.effects, weights=weights * shares)
    return Drawn(model, name, frame, spec, effect, (estimate, error, upper - lower))


def _parts(random: Generator, x: pd.DataFrame, layout: Layout, absorbed: list[Grouping]) -> _Parts:
    functions = confounding(random, x, 4)
    for effect in absorbed:
        for column in [1, *(0.5 * each for each in effect.slopes.values())]:
            functions[:3] += random.normal(size=effect.levels)[effect.level] * column
    source, treatment, outcome, other = functions
    varying = random.choice([0, 0, 0.3, 0.7]) * np.clip(other + terms(random, x, 1)[0], -3, 3)
    share = random.uniform(0.1, 0.4)
    error = layout.noise(random, share)
    error = [error, np.sinh(0.8 * error) / 1.14, (np.exp(0.6 * error) - 1.197) / 0.788][
        random.integers(3)
    ]
    spread = np.exp(random.choice([0, 0.3]) * np.clip(standard(terms(random, x, 1)[0]), -2, 2))
    return _Parts(
        source=random.uniform(0.4, 1.5) * source,
        treatment=random.uniform(0, 1) * treatment,
        outcome=random.uniform(0.5, 2.5) * outcome,
        effects=random.normal() + varying,
        luck=layout.noise(random, random.choice([0.1, 0.4, 0.8])),
        shock=layout.noise(random, share),
        error=error * spread,
    )


Made = tuple[dict[str, Vector], Vector | float, Moments]
"""The columns, each row's weight in the effect, and the oracle's moments."""


def _linear(random: Generator, model: str, parts: _Parts, layout: str, absorbed: bool) -> Made:
    mean, v, shares = parts.source, parts.luck, 1.0
    if model != "flexible_iv" and not absorbed and random.random() < 0.3:
        mean = _propensity(random, parts)
        v, shares = (ndtr(parts.luck) < mean) - mean, mean * (1 - mean)
    columns, left, error = {"d": mean + v}, v, parts.error
    if model != "plr":
        slope, bend = random.uniform(0.7, 1.5) / v.std(), random.uniform(0, 0.7)
        columns["z"] = mean + v
        if layout == "judges":
            judge = random.integers(
                count := random.integers(10, min(len(v) // 10, 200)), size=len(v)
            )
            columns["z"], v = judge, standard(random.normal(size=count)[judge])
        elif model == "flexible_iv":  # The first stage bends in the instrument's own variation.
            columns["z"], v = mean * (not absorbed) + v, v + bend * (abs(v) - 0.798)
        left, error = slope * v + parts.shock, 0.6 * parts.shock + 0.8 * error
        columns["d"] = slope * mean + parts.treatment + left
    # An effect that varies acts on what the controls leave, so that fixed effects stay additive.
    outcome = parts.effects * left + error
    columns["y"] = parts.effects.mean() * (columns["d"] - left) + parts.outcome + outcome
    return columns, shares, Moments(outcome, left[None], v[None])


def _propensity(random: Generator, parts: _Parts, rarer: float = 0) -> Vector:
    return expit(np.clip(0.7 * parts.source + random.uniform(-1, 0.5), -3, 3) - rarer)


def _two_arms(random: Generator, model: str, parts: _Parts, layout: str, absorbed: bool) -> Made:
    m = _propensity(random, parts, random.uniform(2, 3) * (layout == "rare arm"))
    arm, ones = 1.0 * (ndtr(parts.luck) < m), np.ones(len(m))
    columns, error, take_up = {"d": arm}, parts.error, [0 * ones, ones]
    if model == "late":
        always = random.choice([0, 0.3]) * expit(parts.treatment)
        take_up = [always, always + (1 - always) * expit(1 + parts.treatment)]
        d = 1.0 * (ndtr(parts.shock) < np.where(arm, *take_up[::-1]))
        columns, error = {"z": arm, "d": d}, 0.6 * parts.shock + 0.8 * error
    columns["y"] = parts.outcome + parts.effects * columns["d"] + error
    population, tilt = (arm, m) if model == "att" else (ones, 1)
    surprise, untreated = columns["d"] - np.where(arm, *take_up[::-1]), (1 - arm) / (1 - m)
    if layout == "three arms":  # Some of the untreated get another treatment.
        chance = expit(np.clip(0.7 * parts.treatment - 0.5, -2, 1))
        third = (1 - arm) * (ndtr(parts.shock) < chance)
        columns |= {"d": arm + 2 * third, "y": columns["y"] + third * (1 - parts.effects)}
        untreated *= (1 - third) / (1 - chance)
    weight, compliers = tilt * (arm / m - untreated), take_up[1] - take_up[0]
    first = population * compliers + weight * surprise
    moments = Moments(parts.effects * first + weight * error, first[None], ones[None], False)
    return columns, population * compliers, moments
