"""How the rows depend on each other, a file for each kind. The conventions are those of fixest."""

from collections.abc import Sequence

from ivstack.inference.variances.clustered import Clustered
from ivstack.inference.variances.robust import Variance
from ivstack.inference.variances.two_way import TwoWay
from ivstack.numerics.arrays import Index

__all__ = ["Variance", "variance_of"]


def variance_of(rows: int, clusters: Sequence[Index], absorbed: int) -> Variance:
    return (Variance, Clustered, TwoWay)[len(clusters)](rows, clusters, absorbed)
