"""The surfaces that the cameras have seen, and the unseen space that those surfaces may enclose."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree  # type: ignore[import-untyped]

from gap_robot_connector.mapping.depth import NO_POINTS, Flags, Points, Surfaces, View

_SEEN_CELL_M = 0.006
_HIDDEN_CELL_M = 0.0125
_BEHIND_M = (0.0125, 0.025)
_LONE_M = 0.03
"""A reading with no other this near is a speckle."""
_VIEWS_KEPT = 8


@attrs.frozen(eq=False)
class ObstacleMap:
    """A point stays until a camera shows its place to be empty. An array that has not changed is the same object."""

    seen: Points = NO_POINTS
    hidden: Points = NO_POINTS
    """Under a surface, down to the table, and just behind it."""
    views: tuple[View, ...] = ()
    """The latest ones."""

    def without(self, gone: Callable[[Points], Flags]) -> ObstacleMap:
        return attrs.evolve(self, seen=_less(self.seen, gone), hidden=_less(self.hidden, gone))

    def unknown(self, surfaces: Surfaces) -> Surfaces:
        """A thinned sample of the surfaces that it lacks. Noise about a known surface is not new."""
        surfaces = surfaces[one_per_cell(surfaces.points, _SEEN_CELL_M)]
        near_m = np.maximum(surfaces.noise_m, _SEEN_CELL_M)
        apart_m, _ = _tree(self.seen).query(surfaces.points, distance_upper_bound=near_m.max(initial=0))
        is_new = apart_m > near_m
        doubted = np.flatnonzero(is_new & (apart_m > _LONE_M))
        if len(doubted):
            others_m, _ = _tree(surfaces.points).query(surfaces.points[doubted], [2], 0, 2, _LONE_M)
            is_new[doubted] = np.isfinite(others_m[:, 0])
        return surfaces[is_new]

    def plus(self, new: Surfaces, views: Sequence[View], table_z: float) -> ObstacleMap:
        """With the surfaces that `views` have just shown, and the space under and behind them."""
        kept = (*self.views, *(view.rounded() for view in views))[-_VIEWS_KEPT:]
        if not len(new.points):
            return attrs.evolve(self, views=kept)
        # Where a surface stands in space that was empty, the scene has changed, and earlier views prove nothing.
        arrived = shown_empty(self.views, new.points)
        guesses = [
            _less(_enclosed(new[chosen], table_z), lambda points, proof=proof: shown_empty(proof, points))  # type: ignore[misc]
            for chosen, proof in ((arrived, views), (~arrived, (*views, *self.views)))
        ]
        return ObstacleMap(np.vstack([self.seen, new.points]), self.hidden, kept).with_hidden(
            np.vstack(guesses)
        )

    def with_hidden(self, points: Points) -> ObstacleMap:
        hidden = np.vstack([self.hidden, points])
        return attrs.evolve(self, hidden=hidden[one_per_cell(hidden, _HIDDEN_CELL_M)])


def shown_empty(views: Sequence[View], points: Points) -> Flags:
    empty = np.zeros(len(points), bool)
    for view in views:
        undecided = np.flatnonzero(~empty)
        empty[undecided] = view.shows_empty(points[undecided])
    return empty


def one_per_cell(points: Points, cell_m: float) -> NDArray[np.intp]:
    """The index of the first point in each cube or square, in order."""
    cells = np.floor(points / cell_m).astype(np.int64)
    keys = cells @ (1 << 21 * np.arange(points.shape[1]))
    return np.sort(np.unique(keys, return_index=True)[1])


def columns_under(points: Points, floor_z: float) -> Points:
    """Points from each place's highest one down to the floor."""
    points = points[np.argsort(-points[:, 2], kind="stable")]
    tops = points[one_per_cell(points[:, :2], _HIDDEN_CELL_M)]
    counts = ((tops[:, 2] - floor_z) / _HIDDEN_CELL_M).clip(0).astype(int)
    columns = np.repeat(tops, counts, axis=0)
    columns[:, 2] -= (
        np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    ) * _HIDDEN_CELL_M
    return columns


def _enclosed(surfaces: Surfaces, table_z: float) -> Points:
    behind = np.vstack([surfaces.points + np.float32(depth_m) * surfaces.rays for depth_m in _BEHIND_M])
    return np.vstack([columns_under(surfaces.points, table_z), behind[behind[:, 2] > table_z]])


def _less(points: Points, gone: Callable[[Points], Flags]) -> Points:
    flags = gone(points)
    return points[~flags] if flags.any() else points


def _tree(points: Points) -> cKDTree:
    return cKDTree(points, balanced_tree=False, compact_nodes=False)
