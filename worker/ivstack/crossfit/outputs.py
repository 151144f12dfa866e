"""What tasks yield, and its form in storage."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from ivstack.crossfit.plan import Fit, Probe, Task
from ivstack.diagnostics.verdict import Diagnosis
from ivstack.numerics.arrays import Vector

_DIAGNOSIS = TypeAdapter(Diagnosis)


@dataclass(frozen=True)
class Fitted:
    double_differences: Vector
    """One for each forbidden pair in order, in standard deviations of the target or in log odds."""
    predictions: Vector
    """For each point of the split's test rows."""


def encode(output: Fitted | Diagnosis) -> bytes:
    if isinstance(output, Diagnosis):
        return _DIAGNOSIS.dump_json(output)
    return np.concatenate([output.double_differences, output.predictions]).astype("<f8").tobytes()


@dataclass(frozen=True)
class Outputs:
    """Decodes them, one at a time, from wherever they are kept."""

    read: Callable[[Task], bytes]

    def fitted(self, fit: Fit) -> Fitted:
        return Fitted(*np.split(np.frombuffer(self.read(fit), "<f8"), [len(fit.forbidden)]))

    def diagnosis(self, probe: Probe) -> Diagnosis:
        return _DIAGNOSIS.validate_json(self.read(probe))
