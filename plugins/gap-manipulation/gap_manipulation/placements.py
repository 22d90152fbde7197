"""Where an object could come to rest on or in something."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Literal

import attrs
import numpy as np
from scipy import ndimage  # type: ignore[import-untyped]
from scipy.spatial import ConvexHull  # type: ignore[import-untyped]

from gap_core.errors import PlanningFailed
from gap_manipulation.geometry import (
    UP,
    Array,
    footprint_yaw,
    frames,
    moved,
    one_per_cell,
    shifted,
    turns,
    unit,
)
from gap_manipulation.hand import Scene
from gap_manipulation.things import Thing

_CELL_M = 0.004
_MAP_CELLS = 64
"""From the middle of the height map to its edge."""
_YAWS_RAD = np.radians(np.arange(0, 360, 15))
_CRAMPED, _SLANTS = 2.5, (0.4, 1.2)
_HEAPED_M = {"on": 0.02, "in": 0.1}
_DROPS_M = {"on": {0.003: 0.0, 0.015: 1.5}, "in": {0.004: 0.0, 0.02: 0.4, 0.045: 1.0, 0.08: 2.0}}
"""How far above its resting place it may be let go, and the cost of that."""


@attrs.frozen(eq=False)
class Destination:
    target: Thing
    relation: Literal["on", "in"]
    offset: Array
    lying: bool

    @classmethod
    def checked(cls, target: Thing, relation: Any, offset: Any, lying: bool) -> Destination:
        if relation not in _DROPS_M:
            raise ValueError(f'relation is {relation!r}. Give "on" or "in".')
        return cls(target, relation, checked_offset(offset), lying)

    def __str__(self) -> str:
        return f"{self.relation} {self.target}"

    def region(self) -> tuple[Array, float]:
        """A frame on the surface, whose y axis runs uphill, and how far from its origin the object may stand."""
        meant, whole = self.target.meant, self.target.whole
        normal, middle = UP, whole.pose[:3, 3]
        if self.target.found.get("part"):
            normal = meant.pose[:3, 2] if meant.pose[2, 2] > 0.3 else UP
            floor = meant.points[meant.normals @ normal > 0.8]
            floor = floor if len(floor) else meant.points
            floor = floor[floor @ normal < np.quantile(floor @ normal, 0.2) + 0.015]
            open_above = floor[_heights_at(floor, whole.points) < floor[:, 2] + 0.03]
            floor = open_above if len(open_above) > 0.1 * len(floor) else floor
            middle, reach_m = floor.mean(axis=0), float(floor[:, :2].std(axis=0).max() * 1.2)
        else:
            reach_m = float(0.3 * np.ptp(whole.points[:, :2], axis=0).min())
        uphill = UP - normal * normal[2] if normal[2] < 0.99 else np.cross(normal, (1, 0, 0))
        return frames(middle + self.offset, unit(uphill), normal), min(reach_m, 0.08)


@attrs.frozen(eq=False)
class Placements:
    """Each array has a row for each place."""

    resting: Array
    """The object's pose."""
    poses: Array
    """The same, as it is let go."""
    ways_out: Array
    """The direction from which it comes in."""
    costs: Array


def checked_offset(offset: Any) -> Array:
    values = np.asarray((0, 0) if offset is None else offset)
    if values.shape != (2,) or values.dtype.kind not in "if" or not np.abs(values).max() < 2:
        raise ValueError(f"offset is {offset!r}. Give [x, y] in metres, such as [0.1, 0].")
    return np.append(values, 0.0)


def placements(shape: Array, destination: Destination, scene: Scene) -> Placements:
    """For an object whose points, in its own upright frame, are `shape`."""
    region, reach_m = destination.region()
    to_region, (way_out, roof_m) = np.linalg.inv(region), _way_out(destination.target, region)
    around, target = moved(to_region, scene.points), moved(to_region, destination.target.meant.points)
    lower = functools.partial(
        _lowered,
        _with_base(shape),
        _attitudes(shape, target, destination),
        around[around[:, 2] < roof_m / 2],
        ~ndimage.binary_erosion(_footprint(target), iterations=3) & ~destination.offset.any(),
        reach_m,
    )
    rows = [(region @ pose, way_out, cost) for pose, cost in lower(UP)]
    if roof_m < np.inf:  # Resting high, it would be on a wall that the height map has cut short.
        rows = [row for row in rows if row[2] < _CRAMPED] or rows[:1]
    else:
        # Higher than this, it would rest on something that stands on the target or hangs over it.
        top_m = target[:, 2].max() + _HEAPED_M[destination.relation]

        def on_target(row: tuple[Array, Array, float]) -> bool:
            points = moved(row[0], shape)
            base = np.append(points[:, :2].mean(axis=0), points[:, 2].min())
            is_inside = destination.relation == "on" or destination.target.encloses(base)
            return is_inside and bool(moved(to_region, points)[:, 2].min() < top_m)

        rows = list(filter(on_target, rows))
        for lean in _SLANTS:  # It may fit by coming in at a slant, as under the handle of the drawer above.
            if rows and (
                destination.relation == "on" or lean > _SLANTS[0] or min(row[2] for row in rows) < _CRAMPED
            ):
                break
            for slant in turns(UP, footprint_yaw(target) + np.arange(4) * np.pi / 2)[:, :3, :3] @ (
                lean,
                0,
                1,
            ):
                way_out = unit(region[:3, :3] @ slant)
                rows += filter(
                    on_target, ((region @ pose, way_out, cost + 0.5) for pose, cost in lower(slant))
                )
    if not rows:
        raise PlanningFailed(
            f"There is no room {destination}: something else is there, or hangs over it."
            + " If it is open only at a side, teach its floor as a part." * (destination.relation == "in")
        )
    drops = _DROPS_M[destination.relation if roof_m == np.inf else "on"]
    resting, ways_out, costs = (np.array(column * len(drops)) for column in zip(*rows, strict=True))
    drops_m, extras = np.repeat(list(drops.items()), len(rows), axis=0).T
    rises = np.where(ways_out[:, 2:] > 0.5, ways_out, UP) * drops_m[:, None]
    return Placements(resting, shifted(resting, rises), ways_out, costs - costs.min() + extras)


def _lowered(
    hull: Array, attitudes: Array, around: Array, overhangs: Array, reach_m: float, way_out: Array
) -> Iterator[tuple[Array, float]]:
    """A few poses for each attitude at which a hull comes to rest among points, with their costs.

    It comes in along `way_out`, whose z is 1. All is sheared to make that straight down.
    """

    def sheared(points: Array) -> Array:
        return np.asarray(points - points[:, 2:] * (way_out - UP))

    heights = _height_map(sheared(around), floor_z=0)
    # Higher wherever the object would pass close to a wall.
    cautious = (heights + ndimage.maximum_filter(heights, 3) + ndimage.maximum_filter(heights, 7)) / 3
    reach = int(reach_m / _CELL_M)
    steps = np.arange(-(reach // 2), reach // 2 + 1) * 2
    spots = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    for attitude in attitudes:
        cells, underside = _underside(sheared(moved(attitude, hull)))
        under = tuple((cells + spots[:, None] + _MAP_CELLS).clip(0, 2 * _MAP_CELLS).transpose(2, 0, 1))
        costs = ((cautious[under] - underside).max(axis=1) + underside.min()) / 0.012
        costs += np.hypot(*spots.T) * _CELL_M / 0.025
        costs += 8 * overhangs[under][:, underside < underside.min() + 0.008].mean(axis=1)
        order = costs.argsort(kind="stable")
        for spot in order[one_per_cell(spots[order] - spots[order[0]] + 2, 5)[:4]]:
            rest_m = (heights[under[0][spot], under[1][spot]] - underside).max()
            yield shifted(attitude, np.append(spots[spot] * _CELL_M, 0) + rest_m * way_out), costs[spot]


def _way_out(target: Thing, region: Array) -> tuple[Array, float]:
    """The direction in which a place is open, and the height of its roof: up and infinite, but for a cupboard."""
    points = target.whole.points - region[:3, 3]

    def in_the_way(direction: Array, start: Array) -> Array:
        ahead = (points - start) @ direction
        return np.asarray(
            ahead[(ahead > 0) & (np.linalg.norm(np.cross(points - start, direction), axis=1) < 0.015)]
        )

    roof = in_the_way(region[:3, 2], 0.03 * region[:3, 2]) if target.found.get("part") else ()
    if len(roof) < 5:
        return region[:3, 2], np.inf
    roof_m, axes = float(np.min(roof)) + 0.03, target.whole.pose[:3, :2].T
    sides = [*axes, *-axes]
    # Its back may never have been seen, so of the open sides it takes the one towards the arm.
    costs = [len(in_the_way(side, roof_m / 2 * UP)) / 10 + side @ unit(region[:3, 3]) for side in sides]
    return sides[int(np.argmin(costs))], roof_m


def _attitudes(shape: Array, target: Array, destination: Destination) -> Array:
    """Poses of the object about the region's origin. One has its sides in line with the target's."""
    if not destination.lying:
        return turns(UP, _YAWS_RAD + footprint_yaw(target) - footprint_yaw(shape))
    laid_down = shifted(turns((1, 0, 0), [-np.pi / 2])[0], (0, -shape[:, 2].max() / 2, 0))
    return np.asarray(laid_down @ turns(UP, _YAWS_RAD - footprint_yaw(shape)))


def _with_base(shape: Array) -> Array:
    """The corners of its convex hull. Cameras do not see the underside, so the lowest points stand for it."""
    base = shape[shape[:, 2] < shape[:, 2].min() + 0.006] * (1, 1, 0)
    points = np.vstack([shape, base])
    points = points[ConvexHull(points, qhull_options="QJ").vertices]
    return np.asarray(points[one_per_cell(points, 0.006)])


def _underside(hull: Array) -> tuple[Array, Array]:
    """Cells of the height map that a convex body covers, and the height of its underside at each."""
    planes = ConvexHull(hull, qhull_options="QJ").equations
    low, high = np.round(hull.min(axis=0) / _CELL_M), np.round(hull.max(axis=0) / _CELL_M)
    cells = np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1).T.astype(int)
    cells = cells[_within(cells, hull)]
    down = planes[planes[:, 2] < -0.1]
    heights = (-(cells * _CELL_M @ down[:, :2].T + down[:, 3]) / down[:, 2]).max(axis=1)
    return cells, heights


def _height_map(points: Array, floor_z: float) -> Array:
    cells = np.round(points[:, :2] / _CELL_M).astype(int) + _MAP_CELLS
    inside = ((cells >= 0) & (cells <= 2 * _MAP_CELLS)).all(axis=1)
    heights = np.full((2 * _MAP_CELLS + 1,) * 2, floor_z, float)
    np.maximum.at(heights, tuple(cells[inside].T), points[inside, 2])
    return np.asarray(ndimage.grey_closing(heights, 3))


def _footprint(points: Array) -> Array:
    """Which cells of a height map lie within the points' outline."""
    return _within(np.indices((2 * _MAP_CELLS + 1,) * 2).transpose(1, 2, 0) - _MAP_CELLS, points)


def _within(cells: Array, points: Array) -> Array:
    sides = ConvexHull(points[:, :2], qhull_options="QJ").equations
    return np.asarray((cells * _CELL_M @ sides[:, :2].T + sides[:, 2]).max(axis=-1) < 0)


def _heights_at(places: Array, points: Array) -> Array:
    """The height of the highest of the points over each place."""
    middle = places.mean(axis=0) * (1, 1, 0)
    cells = (np.round((places - middle)[:, :2] / _CELL_M).astype(int) + _MAP_CELLS).clip(0, 2 * _MAP_CELLS)
    return np.asarray(_height_map(points - middle, places[:, 2].min())[tuple(cells.T)])
