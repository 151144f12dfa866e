"""Coverage and verdicts by simulation: `python -m benchmarks.coverage [DRAWS] [DESIGN...]`."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import ivstack
from ivstack.arrays import Matrix, Vector

EFFECT = 1.0
CONTROLS = ["x0", "x1", "x2", "x3", "x4"]
OLS = {"learners": [{"kind": "ols"}]}
STACK = {
    "learners": [
        {"kind": "lasso", "degree": 2},
        {"kind": "ridge", "degree": 3},
        {"kind": "xgboost", "rounds": 100, "learning_rate": 0.1, "max_depth": 3},
    ]
}


@dataclass(frozen=True)
class Design:
    instrument: Callable[[Matrix, np.random.Generator], Vector]
    """From the controls, (controls, rows)."""
    strength: float = 1.0
    rows: int = 1000
    spec: dict[str, Any] | None = None


def _noise(x: Matrix, random: np.random.Generator) -> Vector:
    return random.normal(size=x.shape[1])


DESIGNS = {
    # Sound instruments, with `STACK`.
    "confounded": Design(lambda x, r: 0.5 * x[0] * x[1] + np.sin(x[2]) + _noise(x, r)),
    "weak": Design(lambda x, r: 0.5 * x[0] * x[1] + _noise(x, r), strength=0.04),
    "explained 90%": Design(lambda x, r: x[0] * x[1] + _noise(x, r) / 3),
    # Sound instruments that tempt the probe. Its verdict does not depend on the learners.
    "explained 95%": Design(lambda x, r: x[0] * x[1] + _noise(x, r) / 19**0.5, spec=OLS),
    "explained 90%, 100 rows": Design(
        lambda x, r: x[0] * x[1] + _noise(x, r) / 3, rows=100, spec=OLS
    ),
    "threshold, 2.5% flipped": Design(
        lambda x, r: (x[0] > 0) ^ (r.random(x.shape[1]) < 0.025), spec=OLS
    ),
    "rare, 200 rows": Design(lambda x, r: r.permutation(200) < 6, rows=200, spec=OLS),
    "linear 99%": Design(lambda x, r: x[0] + _noise(x, r) / 10, spec=OLS),
    # Collapsed instruments.
    "product": Design(lambda x, r: x[0] * x[1], spec=OLS),
    "threshold": Design(lambda x, r: x[0] > 0.3, spec=OLS),
    "slanted threshold": Design(lambda x, r: x[0] + x[1] > 0, spec=OLS),
    "sine": Design(lambda x, r: np.sin(3 * x[0]), spec=OLS),
    "sine, 100 rows": Design(lambda x, r: np.sin(3 * x[0]), rows=100, spec=OLS),
}


def draw(design: Design, seed: int) -> pd.DataFrame:
    """The controls act on the treatment and the outcome through x0·x1, which 2SLS misses. The
    errors are correlated and heteroskedastic."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(len(CONTROLS), design.rows))
    z = design.instrument(x, random).astype(float)
    confounder = x[0] * x[1] + np.cos(x[2]) + 0.5 * x[3]
    shock = _noise(x, random)
    d = design.strength * z + 0.5 * confounder + shock
    y = EFFECT * d + confounder + (0.8 * shock + 0.6 * _noise(x, random)) * (0.7 + 0.3 * abs(x[4]))
    return pd.DataFrame(dict(zip(CONTROLS, x, strict=True)) | {"z": z, "d": d, "y": y})


def simulate(design: Design, draws: int, **changes: object) -> dict[str, float]:
    """The share of draws with each verdict, and in which each 95% set holds the true effect."""
    spec = {"outcome": "y", "treatments": ["d"], "instruments": ["z"], "controls": CONTROLS}
    totals = Counter(dict.fromkeys(["identified", "weak", "collapsed"], 0.0))
    for seed in range(draws):
        result = ivstack.estimate(draw(design, seed), spec | (design.spec or STACK) | changes)
        totals[result.verdict.status] += 1
        two_sls, stack = result.estimates[:2]
        for name, spans in [
            ("2SLS covers", [two_sls.confidence_interval]),
            ("stack covers", [stack.confidence_interval]),
            ("AR covers", stack.anderson_rubin or []),
        ]:
            totals[name] += any(
                (span.lower or -np.inf) <= EFFECT <= (span.upper or np.inf) for span in spans
            )
        totals["2SLS bias"] += (two_sls.estimate or 0) - EFFECT
        totals["stack bias"] += (stack.estimate or 0) - EFFECT
    return {name: total / draws for name, total in totals.items()}


if __name__ == "__main__":
    for name in sys.argv[2:] or DESIGNS:
        shares = simulate(DESIGNS[name], int(sys.argv[1]) if sys.argv[1:] else 500)
        print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in shares.items()), flush=True)
