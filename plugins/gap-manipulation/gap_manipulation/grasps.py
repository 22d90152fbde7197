"""Where a parallel gripper could hold a surface: by a rim, from the side or from above."""

from __future__ import annotations

import attrs
import numpy as np
from scipy.spatial import cKDTree  # type: ignore[import-untyped]

from gap_manipulation.geometry import UP, Array, footprint_yaw, frames, one_per_cell, unit
from gap_manipulation.hand import Hand
from gap_manipulation.things import Surface

_SEEDS, _NARROW_SEEDS = 160, 60
_PAD_M = 0.01
"""The radius of the patch that a finger presses on."""
_WALL_M, _OUTLINE_M = 0.014, 0.025
_BRIM_M = 0.028
"""A nearly level wall, as a plate has, swings upright in the fingers. They must span this much to keep hold of it."""
_SPARE_M = {0.014: 0.0, 0.007: 0.1}
"""Room beside each finger as it comes in, and the cost of having no more."""
_SWINGS_RAD = np.radians([0, 15, 30, 45, 60, 75, 90, -15, -30, -45, -60, -75, -90])


@attrs.frozen(eq=False)
class Grasps:
    """Each array has a row for each grasp."""

    poses: Array
    widths_m: Array
    """How far to open on the way in."""
    costs: Array
    """About 1 for each thing that is clearly wrong with it."""

    def __getitem__(self, chosen: Array) -> Grasps:
        return Grasps(self.poses[chosen], self.widths_m[chosen], self.costs[chosen])

    def plus(self, costs: Array | float) -> Grasps:
        return attrs.evolve(self, costs=self.costs + costs)


def grasps_on(surface: Surface, hand: Hand, floor_z: float) -> Grasps:
    """Pinches of two opposite patches, each from every direction but below. Nothing else in the scene counts."""
    centres, axes, spans_m, costs = _pinches(surface, hand.widest_m)
    # The approach that points most steeply down, or away from the arm's base if the fingers close vertically.
    steepest = -UP + 0.2 * np.abs(axes[:, 2:]) ** 8 * unit(centres * (1, 1, 0))
    steepest = unit(steepest - axes * (steepest * axes).sum(axis=1, keepdims=True))
    approaches = np.cos(_SWINGS_RAD)[:, None, None] * steepest
    approaches = approaches + np.sin(_SWINGS_RAD)[:, None, None] * np.cross(axes, steepest)
    raised_m = np.maximum(floor_z + max(hand.tip_m + 0.001, 0.011) - centres[:, 2], 0)
    centres, costs = centres + np.outer(raised_m, UP), costs + (raised_m / _PAD_M) ** 2
    # Fingers that barely open wide enough would land on it, if it stood a little to one side.
    costs = costs + np.maximum(spans_m + 2 * min(_SPARE_M) - hand.widest_m, 0) / 0.005
    poses = frames(centres, np.stack([axes, -axes])[:, None], approaches)
    spares_m, extra = np.array(list(_SPARE_M.items())).T[..., None, None, None]
    widths_m, costs = np.broadcast_arrays(np.minimum(spans_m + 2 * spares_m, hand.widest_m), costs + extra)
    shape = (len(_SPARE_M), *poses.shape[:-2])
    grasps = Grasps(
        np.broadcast_to(poses, (*shape, 4, 4)).reshape(-1, 4, 4),
        np.broadcast_to(widths_m, shape).ravel(),
        np.broadcast_to(costs, shape).ravel(),
    )
    return grasps[grasps.poses[:, 2, 2] < 0.1]


def unsteadiness(grasps: Grasps, points: Array) -> Array:
    """The cost of the object's weight twisting it in the fingers."""
    to_middle = (points.mean(axis=0) + (points.min(axis=0) + points.max(axis=0)) / 2) / 2 - grasps.poses[
        :, :3, 3
    ]
    lever = np.cross(to_middle, -UP)
    # Past a point it will swing whatever is done, and a square grip matters more than a shorter lever.
    pivoting_m = np.abs((lever * grasps.poses[:, :3, 1]).sum(axis=1)).clip(max=0.04)
    overhead_m = np.maximum(to_middle[:, 2], 0)
    return np.asarray(
        pivoting_m / 0.015
        + (pivoting_m / 0.025) ** 2
        + np.linalg.norm(lever, axis=1) / 0.08
        + overhead_m / 0.03
    )


def _pinches(surface: Surface, widest_m: float) -> tuple[Array, Array, Array, Array]:
    """The centre, closing axis, width and cost of each distinct pinch."""
    points, normals = surface.points.astype(np.float32), surface.normals.astype(np.float32)
    seeds, axes = _seeds(points, normals)
    rows = []
    for seed, axis in zip(seeds, axes, strict=True):
        along = (points - points[seed]) @ axis
        aside = points - points[seed] - np.outer(along, axis)
        aside_m = np.sqrt(np.einsum("pk,pk->p", aside, aside))
        on_line = (aside_m < _PAD_M) & (along < _PAD_M)
        outer_m = along[on_line].max()
        # The fingers close on one wall, or on all that they span. An unseen far side is where the outline ends.
        wall_m, far_m, outline_m = (
            along[chosen & (along > outer_m - depth_m)].min()
            for chosen, depth_m in ((on_line, _WALL_M), (on_line, widest_m), (aside_m < _OUTLINE_M, widest_m))
        )
        is_unseen = outline_m < far_m - 0.003 and not (normals[on_line] @ axis < -0.7).any()
        for inner_m in {wall_m, far_m, *([outline_m] if is_unseen else [])}:
            if outer_m - inner_m < widest_m - 0.004:
                patches = (on_line & (np.abs(along - end_m) < 0.003) for end_m in (outer_m, inner_m))
                cost = sum(_patch_cost(normals[each] @ axis, aside[each]) for each in patches)
                span_m = outer_m - inner_m
                if np.abs(normals[on_line & (along >= inner_m)] @ axis).mean() < 0.45:
                    span_m = max(span_m, _BRIM_M)
                rows.append([*(points[seed] + axis * (inner_m + span_m / 2)), *axis, span_m, cost])
    table = np.array(rows).reshape(-1, 8)
    table = table[table[:, 7].argsort(kind="stable")]
    table[:, 3:6] *= np.where(table[:, 3:6] @ [0.9, 0.4, 0.2] < 0, -1, 1)[:, None]
    table = table[one_per_cell(table[:, :6], [0.006] * 3 + [0.25] * 3)]
    return table[:, :3], table[:, 3:6], table[:, 6], table[:, 7]


def _patch_cost(facing: Array, aside: Array) -> float:
    """Of a patch that slopes, or that lies to one side of its pad, as at an edge."""
    if not len(facing):
        return 0.6
    return float(3 * (1 - np.abs(facing).mean()) + np.linalg.norm(aside.mean(axis=0)) / 0.012)


def _seeds(points: Array, normals: Array) -> tuple[Array, Array]:
    """Indices of points spread over the surface, each with a direction to close in."""
    cell_m = 0.005
    while len(seeds := one_per_cell(points, cell_m)) > _SEEDS:
        cell_m *= 1.15
    # A handle, or a knob on top, is smaller than a cell and is often the best hold.
    around = cKDTree(points).query_ball_point(points, 2 * _PAD_M, return_length=True)
    stands_out = (around < 0.7 * np.median(around)) | (points[:, 2] > points[:, 2].max() - _PAD_M)
    (narrow,) = np.nonzero(stands_out & (np.abs(normals[:, 2]) < 0.7))
    narrow = narrow[one_per_cell(np.hstack([points, np.abs(normals)])[narrow], [_PAD_M] * 3 + [0.7] * 3)]
    seeds = np.union1d(seeds, narrow[:: len(narrow) // _NARROW_SEEDS + 1])
    axes, level = normals[seeds], unit(normals[seeds] * (1, 1, 0))
    # The sides of the footprint give a box's faces more exactly than noisy normals do.
    yaws = footprint_yaw(points) + np.arange(4) * np.pi / 2
    sides = np.column_stack([np.cos(yaws), np.sin(yaws), 0 * yaws])
    nearest = sides[(level @ sides.T).argmax(axis=1)]
    level = np.where(((level * nearest).sum(axis=1) > 0.98)[:, None], nearest, level)
    slope = np.abs(axes[:, 2])
    walls, slopes = slope < 0.98, slope > 0.2
    return np.concatenate([seeds[walls], seeds[slopes]]), np.vstack([level[walls], axes[slopes]]).astype(
        np.float32
    )
