"""Keys that name a fit by everything that its predictions depend on."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from ivstack.plan import Output, Plan, Variant

_LIBRARIES = ("ivstack", "numpy", "pandas", "scikit-learn", "scipy", "xgboost", "xgboost-cpu")


@cache
def versions() -> dict[str, str]:
    """The libraries' versions, and a digest of this package, which may change between releases."""
    found = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name.removesuffix("-cpu")] = version(name)
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    found["ivstack"] += "+" + digest(*(path.read_text("utf-8") for path in sources))[:8]
    return found


def digest(*parts: object) -> str:
    """SHA-256 of arrays, by their content, and of anything else, by its `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(f"{part!r}\n".encode())
    return total.hexdigest()


class Fingerprints:
    def __init__(self, plan: Plan) -> None:
        self._plan, sample = plan, plan.sample
        self._shared = digest(
            versions(),
            plan.spec.seed,
            sample.rows,
            sample.weights,
            sample.clusters,
            plan.controls.columns,
            plan.controls.values,
            plan.cell,
        )
        self._targets = {name: digest(values) for name, values in plan.targets.items()}
        self._folds = [digest(plan.folds(number)) for number in range(plan.spec.repetitions)]

    def key(self, output: Output) -> str:
        if isinstance(output, Variant):
            names = self._plan.instruments[output.instrument]
            instruments = [(name, self._targets[name]) for name in names]
            return digest(self._shared, instruments, self._plan.constraints(output))
        return digest(
            self._shared,
            self._targets[output.target],
            self._folds[output.repetition],
            output.repetition,
            output.fold,
            sorted(output.forbidden),
            output.parameters,
        )
