"""Telling, from the map and the fingers' opening alone, which of the things seen is in the hand."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage  # type: ignore[import-untyped]

from gap_motion import ArmModel
from gap_robot_connector.arm import Array
from gap_robot_connector.mapping.depth import Flags, Points, moved, relative_to
from gap_robot_connector.mapping.obstacle_map import columns_under, one_per_cell

_CELL_M = 0.0125
"""Points in cells that touch belong to one object."""
_REACH_CELLS = 24
_PAD_M, _FINGER_M = 0.008, 0.05
"""Half the side of a finger's pad, and a finger's length."""
_SUPPORT_M2 = 0.006
"""A footprint that grows this much within one cell of height has reached what the object stands on."""
_PORTABLE_M = 0.2
"""What is larger than this in two directions is taken for furniture, or for an object that touches some."""
_NEAR_GRIP_M = 0.05
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def half_gap_m(model: ArmModel, opening: float) -> float:
    """From the point between the fingertips to either finger."""
    fingers = [link for link in model.links if link.name in (model.fingers or model.hand)]
    tip = np.append(model.chain.tip[:3, 3], 1)
    gaps_m = [
        np.linalg.norm(each.spheres[:, :3] - np.linalg.solve(each.pose(opening), tip)[:3], axis=1)
        - each.spheres[:, 3]
        for each in fingers
    ]
    return max(float(np.concatenate([*gaps_m, [_FINGER_M]]).min()), 0)


def between_fingers(points: Points, fingertips: Array, gap_m: float, spare_m: float = 0) -> Flags:
    """Which points are between fingers that are `gap_m` either side of this pose, or up to `spare_m` outside."""
    x, y, z = relative_to(fingertips, points).T
    between: Flags = (
        (abs(x) < _PAD_M + spare_m) & (abs(y) < gap_m + spare_m) & (z > -_FINGER_M) & (z < _PAD_M + spare_m)
    )
    return between


def within_gap(points: Points, fingertips: Array, gap_m: float) -> Flags:
    """Which points near the fingers are between the planes of their pads."""
    in_hand = abs(relative_to(fingertips, points))
    within: Flags = (in_hand[:, 1] < gap_m) & (in_hand.max(axis=1) < 2 * _FINGER_M)
    return within


def along_fingers(points: Points, fingertips: Array, gap_m: float) -> Flags:
    """Which points are in the two slabs that the fingers pass through, on their way to either side of an object."""
    in_hand = relative_to(fingertips, points)
    aside_m = abs(in_hand[:, 1]) - gap_m
    along: Flags = (aside_m > -_PAD_M) & (aside_m < _FINGER_M) & (abs(in_hand).max(axis=1) < 2 * _FINGER_M)
    return along


def grasped(seen: Points, fingertips: Array, gap_m: float, table_z: float) -> Points:
    """Points that outline what fingers at this pose hold, in the world. They include its unseen underside."""
    between = between_fingers(seen, fingertips, gap_m, _CELL_M)
    gap = moved(fingertips, (_CORNERS * (_PAD_M, max(gap_m, 0.001), _PAD_M)).astype(np.float32))
    points, bottom_z = _joined_to(seen, between, fingertips[:3, 3], table_z)
    if len(points) > 3 and _second_size_m(points) > _PORTABLE_M:
        points = points[np.linalg.norm(points - fingertips[:3, 3], axis=1) < _NEAR_GRIP_M]
        bottom_z = max(bottom_z, fingertips[2, 3] - _NEAR_GRIP_M)
    gap[:, 2] = gap[:, 2].clip(bottom_z)
    outline = np.vstack([points, gap])
    base = outline[one_per_cell(outline[:, :2], _CELL_M / 2)]
    base[:, 2] = bottom_z
    return np.vstack([outline, columns_under(outline, bottom_z), base])


def attached(points: Points, outline: Points) -> Flags:
    """Which points are joined to an object's outline, directly or through one another."""
    cells, inside = _cells(np.vstack([points, outline]), outline.mean(axis=0))
    labels = _labels(_grid(cells[inside]))[tuple(cells.T)] * inside
    return np.isin(labels[: len(points)], labels[len(points) :]) & inside[: len(points)]


def _joined_to(seen: Points, between: Flags, centre: Array, table_z: float) -> tuple[Points, float]:
    """The points of the object that is between the fingers, and the height of what it stands on."""
    cells, inside = _cells(seen, centre)
    seen, between, cells = seen[inside], between[inside], cells[inside]
    grid, level = _grid(cells), _REACH_CELLS
    own = np.zeros_like(grid)
    labels = _labels(grid[..., level:])
    seeds = cells[between & (cells[:, 2] >= level)] - (0, 0, level)
    own[..., level:] = np.isin(labels, labels[tuple(seeds.T)])
    footprint = np.asarray(own.any(axis=2))
    footprint[level, level] = True
    # Downward a layer at a time, as the object is joined to its support too.
    for layer in reversed(range(level)):
        if centre[2] + (layer - level + 1) * _CELL_M < table_z:
            break
        labels = _labels(grid[..., layer] | footprint)
        grown = np.isin(labels, labels[footprint])
        if (grown.sum() - footprint.sum()) * _CELL_M**2 > _SUPPORT_M2:
            of_support = (cells[:, 2] == layer) & grown[cells[:, 0], cells[:, 1]]
            support_z = float(np.median(seen[of_support, 2]))
            return seen[own[tuple(cells.T)] & (seen[:, 2] > support_z + _PAD_M)], support_z
        own[..., layer], footprint = grown, grown
    points = seen[own[tuple(cells.T)]]
    # With no support in sight, the object stands on the table if that is near, and else hangs in the air.
    lowest_z = float(points[:, 2].min(initial=centre[2] - _PAD_M))
    return points, table_z if lowest_z - table_z < 2 * _NEAR_GRIP_M else lowest_z


def _cells(points: Points, centre: Array) -> tuple[NDArray[np.intp], Flags]:
    """Each point's cell in a cube around `centre`, and whether it is inside that cube."""
    cells = np.floor((points - centre) / _CELL_M).astype(np.intp) + _REACH_CELLS
    clipped = cells.clip(0, 2 * _REACH_CELLS - 1)
    return clipped, np.asarray((cells == clipped).all(axis=1))


def _grid(cells: NDArray[np.intp]) -> Flags:
    grid = np.zeros((2 * _REACH_CELLS,) * 3, bool)
    grid[tuple(cells.T)] = True
    return grid


def _labels(grid: Flags) -> NDArray[np.int32]:
    labels: NDArray[np.int32] = ndimage.label(grid, np.ones((3,) * grid.ndim))[0]
    return labels


def _second_size_m(points: Points) -> float:
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return float(np.sort(np.ptp(points @ axes, axis=0))[1])
