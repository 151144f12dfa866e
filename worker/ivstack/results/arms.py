"""What a comparison of two arms adds to a result: the propensities, and who the compliers are."""

from collections.abc import Iterator

import numpy as np

from ivstack.arrays import Vector, sums
from ivstack.design import Design
from ivstack.inference.overlap import Weighting
from ivstack_schemas.result import ComplierMean, Compliers, FirstStage, Propensities

BINS = 25


def propensities(column: str, weighting: Weighting) -> Propensities:
    m = np.clip(weighting.propensity, 0, 1)
    zeros, ones = (np.histogram(m[weighting.arm == at], BINS, (0, 1))[0].tolist() for at in (0, 1))
    return Propensities(column=column, least=m.min(), greatest=m.max(), zeros=zeros, ones=ones)


def compliers(design: Design, stage: FirstStage, signal: Vector) -> Compliers:
    """`signal` is each row's effect of the instrument on the treatment. Its mean, given the
    controls, is the share of compliers, so it weights the rows to their distribution."""
    (slope,), roles = stage.coefficients, design.scenarios[0].roles
    all_nuisances = design.model.nuisances(roles)
    return Compliers(
        share=abs(slope.estimate or 0),
        std_error=slope.std_error,
        one_sided=any(all_nuisances[n].role == "treatment" for n in design.known_residuals(roles)),
        means=list(_means(design, signal)),
    )


def _means(design: Design, signal: Vector) -> Iterator[ComplierMean]:
    sample = design.sample
    both = [each / (each.sum() or np.nan) for each in (sample.weights * signal, sample.weights)]
    for name in design.spec.controls:
        values = sample.values[name]
        if name in sample.levels:
            labels = [f"{name}={level}" for level in sample.levels[name]]
            among, overall = (sums(values.astype(np.intp), weights) for weights in both)
        else:
            labels, (among, overall) = [name], (weights @ values[:, None] for weights in both)
        if any(name in names for names in design.spec.forbidden_interactions):
            among = np.full(len(labels), np.nan)  # An arm may lack some of their combinations.
        for label, a, b in zip(labels, among, overall, strict=True):
            yield ComplierMean(control=label, compliers=a, overall=b)
