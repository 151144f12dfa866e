"""Whether the controls determine an instrument, which of them do, and what would cure it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ivstack.arrays import Index, Vector
from ivstack.data.cells import Cells, Controls
from ivstack.data.folds import draw_folds
from ivstack.diagnostics.probe.rebuild import Rebuilder, Rebuilt
from ivstack.diagnostics.verdict import COLLAPSED, Diagnosis
from ivstack.learners.constraints import forbidden_pairs

ROWS = 10_000
HELD_OUT_FOLDS = 3
CONFIRMED = 0.5
"""An in-sample collapse counts only if the ratio is under this on held-out rows or clusters."""

MAX_CURES = 8

Sets = Sequence[Sequence[str]]


def diagnose(
    cells: Cells,
    instruments: dict[str, Vector],
    clusters: Index | None,
    forbidden: Sets,
    seed: int,
) -> Diagnosis:
    controls, cell = cells.controls, cells.cell
    rows = np.random.default_rng(seed).choice(len(cell), min(len(cell), ROWS), replace=False)
    unit = np.arange(len(rows)) if clusters is None else clusters[rows]
    sampled = controls.take(cell[rows])
    ratios, collapsed = [], []
    suspects: set[str] = set()
    culprits: set[str] = set()
    cure: list[list[str]] | None = [list(names) for names in forbidden]
    for name, values in instruments.items():
        probe = _Probe(sampled, (values[rows] - values.mean()) / values.std(), unit, seed)
        found = probe.judge(forbidden)
        ratios.append(found.ratio)
        suspects.update(found.names)
        if found.ratio < COLLAPSED:
            collapsed.append(name)
            smallest = probe.smallest(found.names, forbidden)
            culprits.update(smallest)
            cure = None if cure is None else probe.cure(smallest, cure)
    return Diagnosis(
        ratio=min(ratios),
        collapsed=collapsed,
        controls=sorted(culprits or suspects),
        cure=cure if collapsed and cure else [],
    )


class _Probe:
    def __init__(self, controls: Controls, instrument: Vector, unit: Index, seed: int) -> None:
        self._controls, self._instrument, self._unit, self._seed = controls, instrument, unit, seed
        self._whole = Rebuilder(controls, instrument, unit, np.ones(len(unit), bool))

    @cached_property
    def _fold(self) -> Index:
        return draw_folds(len(self._unit), self._unit, HELD_OUT_FOLDS, [self._seed])

    def judge(self, sets: Sets) -> Rebuilt:
        """The fit on all rows, or its held-out ratio if that does not confirm a collapse."""
        forbidden = forbidden_pairs(sets, self._controls.names)
        found = self._whole.rebuild(self._controls.names, forbidden)
        if found.ratio >= COLLAPSED:
            return found
        left, linear = 0.0, 0.0
        for held_out in (self._fold == fold for fold in range(HELD_OUT_FOLDS)):
            if not held_out.all():
                rest = Rebuilder(self._controls, self._instrument, self._unit, ~held_out)
                left += np.sum(rest.rebuild(found.names, forbidden).residual[held_out] ** 2)
                linear += np.sum(rest.linear_residual[held_out] ** 2)
        if left < CONFIRMED * linear:
            return found
        return Rebuilt(left / linear if linear else 1.0, found.names, found.residual)

    def smallest(self, names: list[str], sets: Sets) -> list[str]:
        """Drop controls, by halves and then singly, while the rest still rebuild it."""
        forbidden, size = forbidden_pairs(sets, self._controls.names), len(names)
        while size > 1:
            size = (size + 1) // 2
            for chunk in [names[at : at + size] for at in range(0, len(names), size)]:
                rest = [name for name in names if name not in chunk]
                if rest != names:
                    found = self._whole.rebuild(rest, forbidden)
                    names = found.names if found.ratio < COLLAPSED else names
        return names

    def cure(self, culprits: list[str], sets: list[list[str]]) -> list[list[str]] | None:
        """`sets` and the further ones under which the instrument survives, if there are any."""
        for _ in range(MAX_CURES):
            if len(culprits) < 2:
                return None
            if forbidden_pairs([culprits], culprits) - forbidden_pairs(sets, culprits):
                sets = [*sets, culprits]
            found = self.judge(sets)
            if found.ratio >= COLLAPSED:
                return sets
            if (following := self.smallest(found.names, sets)) == culprits:
                return None
            culprits = following
        return None
