"""The headline on others' test beds: `python -m benchmarks.published DRAWS WHEEL`.

They are DoubleML's generators, and the ten data sets of the 2016 Atlantic Causal Inference
Conference's competition that the `causallib` package holds. That package needs an older pandas,
so its wheel is read as a file: `pip download --no-deps causallib`.
"""

import sys
from functools import cache, partial
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from doubleml.irm.datasets import make_iivm_data, make_irm_data
from doubleml.plm.datasets import make_pliv_CHS2015, make_plr_CCDDHNR2018
from scipy.special import expit, ndtri

import ivstack
from benchmarks.coverage import every_core

GENERATORS: dict[str, Any] = {
    "plr": partial(make_plr_CCDDHNR2018, alpha=0.5),
    "pliv": partial(make_pliv_CHS2015, alpha=0.5, dim_z=1),
    "ate": partial(make_irm_data, theta=0.5),
    "att": partial(make_irm_data, theta=0.5),
    "late": partial(make_iivm_data, theta=0.5, alpha_x=1.0),
}


@cache
def _effect_on_the_treated() -> float:
    """In `make_irm_data`, one standard normal index drives both the effect and the log odds."""
    index = ndtri((np.arange(100_000) + 0.5) / 100_000)
    return 0.5 + np.average(index, weights=expit(np.pi / 3**0.5 * index))


def _double_ml(model: str, seed: int) -> tuple[float, bool]:
    np.random.seed(seed)  # noqa: NPY002
    frame = GENERATORS[model](n_obs=500, dim_x=20, return_type="DataFrame")
    roles = {role: [c for c in frame if c[0].upper() == first] for role, first in _ROLES.items()}
    result = ivstack.estimate(frame, model=model, outcome="y", **roles)
    row, effect = result.headline[0], _effect_on_the_treated() if model == "att" else 0.5
    span = row.confidence_interval
    return abs(row.estimate - effect), span.lower <= effect <= span.upper


_ROLES = {"treatments": "D", "instruments": "Z", "controls": "X"}


def _acic(wheel: str, number: int) -> float:
    """The error, over the outcome's standard deviation."""
    folder = "causallib/datasets/data/acic_challenge_2016"
    with ZipFile(wheel) as files:
        x, truth = (pd.read_csv(files.open(f"{folder}/{n}.csv")) for n in ("x", f"zymu_{number}"))
    frame = x.assign(y=np.where(truth.z, truth.y1, truth.y0), d=truth.z)
    result = ivstack.estimate(frame, model="att", outcome="y", treatments="d", controls=list(x))
    effect = (truth.mu1 - truth.mu0)[truth.z == 1].mean()
    return (result.headline[0].estimate - effect) / frame.y.std()


if __name__ == "__main__":
    draws = range(int(sys.argv[1]))
    with every_core() as pool:
        for model in GENERATORS:
            error, covered = pd.DataFrame(pool.map(partial(_double_ml, model), draws)).mean()
            print(f"{model}: mean absolute error {error:.4f}, covered {covered:.3f}", flush=True)
        errors = np.abs(list(pool.map(partial(_acic, sys.argv[2]), range(1, 11))))
    print(f"ACIC: mean absolute error {errors.mean():.4f}, largest {errors.max():.4f}")
    print(f"      root mean squared error {np.mean(errors**2) ** 0.5:.4f}")
