"""Which rows each fit trains on, and which it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ivstack.arrays import Index
from ivstack.data.folds import FOLDS_STREAM, draw_folds
from ivstack.design import Design


@dataclass(frozen=True)
class Split:
    train: Index
    test: Index


class Splits:
    """One repetition's splits. Every row is in the `test` of exactly one."""

    def __init__(self, design: Design, repetition: int) -> None:
        sample, spec = design.sample, design.spec
        folds, seed = sample.folds, [spec.seed, FOLDS_STREAM, repetition]
        if folds is None:
            folds = draw_folds(sample.size, sample.clusters, spec.folds, seed)
        self.folds = folds.astype(np.uint8)
        """The split that predicts each row."""
        self._count = spec.folds

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Split:
        held_out = self.folds == number
        return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))

    def __iter__(self) -> Iterator[Split]:
        return (self[number] for number in range(len(self)))
