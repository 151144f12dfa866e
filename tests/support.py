"""Data and helpers that several test files use."""

import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import redis

import ivstack
from benchmarks.coverage import DESIGNS
from benchmarks.designs import EFFECT
from benchmarks.harness import Process, wait_for
from ivstack.data.tidying import tidy_frame
from ivstack.design.preparation import prepare
from ivstack.learners.base import Training
from ivstack_schemas.problem import Code
from ivstack_service.launcher.redis_server import DURABLE, find_redis

ROOT = Path(__file__).parents[1]
OLS = [{"kind": "ols"}]
QUICK = [{"kind": "lasso", "degree": 2}, {"kind": "xgboost", "rounds": 30, "learning_rate": 0.2}]
EVERY_KIND = [
    {"kind": "ols", "degree": 2},
    {"kind": "lasso"},
    {"kind": "ridge"},
    {"kind": "elastic_net"},
    {"kind": "xgboost", "rounds": 40, "learning_rate": 0.3, "subsample": 0.8},
    {"kind": "random_forest", "trees": 20},
    {"kind": "spline"},
    {
        "kind": "xgboost",
        "start": {},
        "early_stopping_rounds": 3,
        "learning_rate": 0.3,
        "refit": False,
    },
]
SPEC = {
    "outcome": "y",
    "treatments": ["d"],
    "instruments": ["z"],
    "controls": ["a", "b", "c"],
    "learners": OLS,
}
ENDLESS = [{"kind": "xgboost", "rounds": 100_000, "learning_rate": 1e-4}]


def study(rows=400, seed=0):
    """The effect of d on y is 1, and that of d2 is 0."""
    random = np.random.default_rng(seed)
    a, c, z, z2, z3, shock, *noise = random.normal(size=(9, rows))
    b = random.integers(2, size=rows)
    d = z + 0.5 * z2 + a + shock + noise[0]
    return pd.DataFrame(
        {
            "y": d + a + b + 0.5 * c + shock * (1 + 0.5 * abs(z)) + noise[1],
            "d": d,
            "d2": z2 - 0.5 * z3 + c + shock + noise[2],
            "z": z + 0.3 * a,
            "z2": z2,
            "z3": z3,
            "a": a,
            "b": b,
            "c": c,
            "w": random.uniform(0.5, 3, rows),
            "g": random.integers(40, size=rows),
            "fold": np.arange(rows) % 2,
        }
    )


def run(frame, **changes):
    return ivstack.estimate(frame, SPEC | changes)


def design_of(frame, **changes):
    return prepare(tidy_frame(frame), SPEC | changes)


def training_on(frame, forbidden=frozenset(), **changes):
    """All the rows, as a learner gets them."""
    design = design_of(frame, **changes)
    cells, sample = design.cells(design.spec.controls), design.sample
    return Training(cells.controls, forbidden, cells.cell, sample.weights, sample.units, [0])


def inline(frame=None, **changes):
    return SPEC | {"data": (study() if frame is None else frame).to_dict("list")} | changes


def row(result, estimator="stacking", treatment=None):
    return next(
        each
        for each in result.estimates
        if each.estimator == estimator and treatment in (None, each.treatment)
    )


def draws(design, count=3, **changes):
    """The results of a few seeded draws of a simulated design. Coverage is a benchmark's job."""
    studies = (DESIGNS[design](np.random.default_rng(seed)) for seed in range(count))
    return [ivstack.estimate(frame, spec | changes) for frame, spec in studies]


def miss(results, estimator="stacking"):
    """How far their mean estimate is from the true effect, in its standard errors."""
    rows = [row(result, estimator) for result in results]
    error = np.linalg.norm([each.std_error for each in rows])
    return abs(sum(each.estimate - EFFECT for each in rows)) / error


def numbers(result):
    return [value for each in result.estimates for value in (each.estimate, each.std_error)]


def problem(response, status, *words):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert response.json()["code"] in set(get_args(Code)) - {"unknown"}
    for word in words:
        assert word in response.json()["detail"]


def compile_latex(body, folder):
    """pdfLaTeX's log."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed, so the table was not compiled")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (folder / "paper.tex").write_text(document % f"\n{body}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return done.stdout


def on_disk(folder, word):
    """Files that go while they are searched count as holding it."""
    with suppress(FileNotFoundError):
        return any(word in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return True


def stored(store):
    """The files of a store in a folder, without its marker."""
    return [path for path in store.glob("*/*") if path.parent.name != "markers"]


@contextmanager
def outside(folder, *options):
    """A Redis that an operator runs. It gives its administrator's client."""
    socket = folder / "admin"
    command = [find_redis(), *DURABLE, "--bind", "127.0.0.1", "--port", "0", "--dir", folder]
    with Process([*command, "--unixsocket", socket, *map(str, options)], folder / "redis.log"):
        wait_for(socket.exists)
        yield redis.Redis(unix_socket_path=str(socket))


def listeners(serve):
    """How many processes would hear that a job has ended."""
    return dict(serve.redis().pubsub_numsub("ivstack:endings"))[b"ivstack:endings"]
