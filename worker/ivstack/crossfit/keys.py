"""Keys that name a task by everything that its output depends on."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from ivstack.crossfit.plan import Choosing, Fit, Plan, Probe, Task
from ivstack.numerics.pooled import Pooled, Pools

_LIBRARIES = "ivstack numpy pandas scikit-learn scipy within-py xgboost xgboost-cpu"


@cache
def versions() -> dict[str, str]:
    """The libraries' versions, and a digest of this package, which may change between releases."""
    found = {}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            found[name.removesuffix("-cpu")] = version(name)
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    found["ivstack"] += "+" + digest(*(path.read_text("utf-8") for path in sources))[:8]
    return found


def digest(*parts: object) -> str:
    """SHA-256 of arrays, by their content, and of anything else, by its `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Pooled):
            part = digest(part.values, part.pools and _of_pools(part.pools))
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(f"{part!r}\n".encode())
    return total.hexdigest()


@lru_cache(maxsize=1)
def _of_pools(pools: Pools) -> str:
    return digest(pools.pool)


class Keys:
    """Those of the tasks of some jobs. A design's data are hashed when they are first needed."""

    def __init__(self, jobs: Sequence[Plan]) -> None:
        plans, known = {plan.design: plan for job in jobs for plan in job.every}, dict[int, str]()
        self._of = cache(lambda design: _DesignKeys(plans[design], known))

    def __getitem__(self, task: Task) -> str:
        return self._of(task.design)[task]

    def setting(self, fit: Fit) -> str:
        """A digest of the rows and features that the fit is trained on and predicts."""
        return self._of(fit.design).setting(fit)


class _DesignKeys:
    def __init__(self, plan: Plan, known: dict[int, str]) -> None:
        """`known` holds the digests of what several designs share, by its identity."""
        self._design, self._known, sample = plan.design, known, plan.design.sample
        self._shared = digest(
            versions(),
            plan.design.spec.seed,
            self._once(sample.rows),
            self._once(sample.weights),
            sample.units,
            [
                digest(e.level, e.controls, e.intercept, *e.slopes.values())
                for e in sample.fixed_effects
            ],
        )
        self._targets = {name: self._once(each) for name, each in plan.design.values.items()}
        self._folds = [
            digest(self._once(splits.folds), sample.crossed, splits.sampled)
            for splits in plan.splits
        ]

    def _once(self, kept: object) -> str:
        """The digest of an array that its design keeps, so that its identity is never reused."""
        if id(kept) not in self._known:
            self._known[id(kept)] = digest(kept)
        return self._known[id(kept)]

    def __getitem__(self, task: Task) -> str:
        if isinstance(task, Choosing):
            design, scenario = self._design, task.scenario
            of = design.model.confounded(scenario.roles, design.values)
            columns = (
                len(of.sources),
                *of.sources,
                *of.others,
                of.emphasis,
                of.units,
                *design.sample.clusters,
            )
            controls = self._features(scenario.roles.controls)
            sets = scenario.forbidden_interactions
            return digest(self._shared, controls, sets, design.reach, *columns)
        if isinstance(task, Probe):
            targets = [(name, self._targets[name]) for name in task.targets]
            controls = self._features(tuple(self._design.spec.controls))
            rows = task.level is not None and self._design.in_level(task.level)
            return digest(
                self._shared, controls, targets, task.forbidden_interactions, task.logistic, rows
            )
        return digest(
            self.setting(task),
            self._targets[task.nuisance.target],
            sorted(task.forbidden),
            task.parameters,
            task.nuisance.kind,
            task.through and self[task.through],
        )

    def setting(self, fit: Fit) -> str:
        arm = fit.nuisance.train_on
        return digest(
            self._shared,
            self._features(fit.nuisance.features),
            arm and (self._targets[arm.column], arm.value),
            self._folds[fit.repetition],
            fit.repetition,
            fit.split,
        )

    def _features(self, names: tuple[str, ...]) -> str:
        if id(cells := self._design.cells(names)) not in self._known:
            self._known[id(cells)] = digest(
                cells.controls.columns,
                *(digest(cells.controls.column(at)) for at in range(len(cells.controls.columns))),
                cells.cell,
            )
        return self._known[id(cells)]
