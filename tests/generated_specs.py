"""Specs drawn at random to be as costly as their size allows, and the cost of checking them."""

import random
import time
from functools import cache

import numpy as np
import pandas as pd

from ivstack.data.table import Column, Table
from ivstack.data.tidying import Markers, tidy_table
from ivstack.design.preparation import prepare
from ivstack_schemas.problem import ProblemError

NUMBERS, WORDS = [f"x{at}" for at in range(1200)], [f"g{at}" for at in range(60)]


@cache
def table():
    draw = np.random.default_rng(0)
    columns = {name: draw.normal(size=1000) for name in ["y", "d", "z", *NUMBERS]}
    for at, name in enumerate(WORDS):
        columns[name] = [f"level {k}" for k in draw.integers([2, 3, 12, 300][at % 4], size=1000)]
    columns |= {name: draw.random(1000) < 0.02 for name in NUMBERS[1000:]}
    return Table.of(tidy_table([Column(c) for _, c in pd.DataFrame(columns).items()], Markers()))


def spec_of(seed):
    draw = random.Random(seed)

    def many(most):
        return range(draw.choice([1, 2, 5, most // 20, most // 4, most]) or 1)

    def some(names, most):
        start = draw.randrange(len(names))
        return [names[(start + at) % len(names)] for at in many(most)]

    def total(most):
        shape = draw.choice(["{}", "{}", "C({})", "I({} > 0)", "i({})", "log({})"])
        names = WORDS if draw.random() < 0.4 and "0" not in shape else NUMBERS
        return "(" + draw.choice("+++*:").join(map(shape.format, some(names, most))) + ")"

    def part():
        sizes = draw.choice([[1100], [1, 1100], [40, 40], [10, 10, 10], [2] * 12])
        return draw.choice(":*").join(map(total, sizes)) + draw.choice(["", "", "", "^2", "^9"])

    spec = {"learners": draw.choice(["auto", "published", ["ols"], ["spline", "lasso"] * 25])}
    if draw.random() < 0.5:
        parts = [draw.choice([part(), each, each]) for each in ("x0", "0", "z")]
        spec["formula"] = "y ~ {} | {} | d ~ {}".format(*parts)
        controls = NUMBERS[:20]
    else:
        steps = ["C({0}, {0})", "C({0}, g1)", "{0}", '{0} == "level 1"', "isna({0})"]
        step, first = draw.choice([(each, "g3") for each in steps] + [("{0} * {0} + x1", "x0")])
        chained = draw.random() < 0.5
        derived = {
            f"c{at}": step.format(f"c{at - 1}" if at and chained else first) for at in many(2000)
        }
        controls = [*some(NUMBERS, 1200), *some(WORDS, 60), *some(list(derived), len(derived))]
        controls = list(dict.fromkeys(controls))
        spec |= {"outcome": "y", "treatments": "d", "instruments": "z"}
        spec |= {"derived": derived, "controls": controls}
    further = {
        "where": " or ".join(f'{name} == "level 1"' for name in some(WORDS, 400)),
        "fixed_effects": ["^".join(some(WORDS, 60)) for _ in many(100)],
        "forbidden_interactions": [draw.choices(controls, k=2) for _ in many(1000)],
        "subset": {name: ["level 0", "level 1"] * 500 for name in some(WORDS[::4], 15)},
        "missing_controls": "keep",
        "cluster": "^".join(some(WORDS, 60)),
        "checks": {"unconstrained": True, "placebo": True, "permutation": True},
        "by": "g2",
    }
    return spec | {name: value for name, value in further.items() if draw.random() < 0.2}


def cost(seed):
    """The seconds of processor time that its check takes, and how that ends."""
    data, spec, started = table(), spec_of(seed), time.process_time()
    try:
        ending = prepare(data, spec) and "accepted"
    except ProblemError as error:
        ending = error.code
    return time.process_time() - started, ending
