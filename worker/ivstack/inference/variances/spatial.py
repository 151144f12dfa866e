"""Conley's variance: rows may depend on each other up to a distance on the globe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial import KDTree

from ivstack.inference.variances.nearby import LEAST_BLOCKS, Nearby
from ivstack.numerics.arrays import Index, Matrix, Vector, examples, group, sums

EARTH = 12_752
"""Its diameter in kilometres, as fixest takes it."""
MOST_PAIRS = 25_000_000
"""Beyond so many pairs of neighbours, locations are pooled on a grid that is fine enough."""


class Neighbours:
    def __init__(self, latitude: Vector, longitude: Vector, km: float) -> None:
        """The angles are in radians."""
        self._radius, self.grid = 2 * np.sin(min(km / EARTH, np.pi / 2)), 0.0
        """`grid` is the side of a pooled square in kilometres, if there are any."""
        flat = np.cos(latitude)
        points = np.array([flat * np.cos(longitude), flat * np.sin(longitude), np.sin(latitude)])
        self.place = group([latitude, longitude], len(latitude))
        self._tree = KDTree(points.T[examples(self.place)])
        while self._counts().mean() * self._tree.n / 2 > MOST_PAIRS:
            self.grid = 2 * self.grid or km / 32
            self.place = tiles(latitude, longitude, self.grid)
            centres = [sums(self.place, each) / np.bincount(self.place) for each in points]
            self._tree = KDTree(np.transpose(centres))
        self.places = self._tree.n
        some = points.T[np.random.default_rng(0).integers(len(latitude), size=(2, 5000))]
        self.share = np.mean(np.linalg.norm(some[0] - some[1], axis=1) <= self._radius)
        """Roughly that of all pairs of rows which are neighbours."""

    def _counts(self) -> Index:
        sampled = self._tree.data[np.random.default_rng(0).integers(self._tree.n, size=300)]
        return self._tree.query_ball_point(sampled, self._radius, return_length=True)

    @cached_property
    def pairs(self) -> Any:
        """Each pair of distinct places that are neighbours, once, as a sparse matrix."""
        ends = self._tree.query_pairs(self._radius, output_type="ndarray").astype(np.int32).T
        return coo_array((np.ones(ends.shape[1]), tuple(ends)), (self.places,) * 2).tocsr()


def tiles(latitude: Vector, longitude: Vector, km: float) -> Index:
    """The square of about this side in which each row lies."""
    side = 2 * km / EARTH
    band = np.floor((latitude - latitude.min()) / side)
    east = (longitude - longitude.min()) * np.cos(latitude.min() + band * side)
    return group([band, np.floor(east / side)], len(band))


@dataclass(frozen=True, kw_only=True)
class Spatial(Nearby):
    neighbours: Neighbours
    estimated: int
    """The number of treatments."""

    @classmethod
    def of(cls, latitude: Vector, longitude: Vector, km: float, estimated: int) -> Self:
        """The angles are in degrees."""
        latitude, longitude = np.radians(latitude), np.radians((longitude + 180) % 360 - 180)
        neighbours, side = Neighbours(latitude, longitude, km), 2 * km
        least = min(LEAST_BLOCKS, neighbours.places)
        while (blocks := tiles(latitude, longitude, side)).max() + 1 < least and side > km / 1e4:
            side /= 1.5
        place = neighbours.place
        return cls(
            len(blocks), [blocks], 1, place=place, neighbours=neighbours, estimated=estimated
        )

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.rows - self.absorbed - self.estimated, 1)

    @property
    def most_freedom(self) -> float:
        """The number of neighbourhoods that the rows would fill."""
        return self.rows**2 / self._conley(np.ones((1, self.rows)))[0, 0]

    def factor(self, slopes: int) -> float:
        if self.adjusted:
            return super().factor(slopes)
        return self.rows / max(self.rows - self.absorbed - slopes, 1)

    def _conley(self, scores: Any) -> Matrix:
        totals = self.by_place(scores, self.neighbours.places)
        half = totals @ (self.neighbours.pairs @ totals.T)
        return totals @ totals.T + half + half.T

    def meat(self, scores: Any) -> Matrix:
        """Conley's can give a combination a negative variance, and the blocks' then replaces it.
        For the balanced estimate, it also does so where it is larger."""
        conley, blocks = self._conley(scores), super().meat(scores)
        scale = np.sqrt(np.diag(blocks)) + 1e-300
        sizes = np.linalg.eigvalsh(conley / scale / scale[:, None])
        return blocks if sizes[0] < -1e-12 or (self.adjusted and sizes.mean() < 1) else conley
