"""Planning to move something that the arm does not lift: a drawer, a door, a knob, or an object on the table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np
from scipy.spatial import cKDTree  # type: ignore[import-untyped]

from gap_core.context import NodeContext
from gap_core.errors import PlanningFailed
from gap_core.types import OrientedBoundingBox, Se3Pose, matrix_to_pose
from gap_manipulation.geometry import (
    UP,
    Array,
    backed_off,
    box_around,
    frames,
    moved,
    one_per_cell,
    shifted,
    turns,
    unit,
)
from gap_manipulation.grasps import Grasps, grasps_on
from gap_manipulation.hand import Hand, Scene, rows_of
from gap_manipulation.ranking import cheapest_first
from gap_manipulation.reaching import Visit, awkwardness, first_reachable, just_tried
from gap_manipulation.things import Joint, Surface, Thing

_STAND_OFF_M = 0.012
"""A push begins this far from what it pushes."""
_WAY_IN_M = 0.07
_FINGER_M = 0.011
"""From the middle of a finger to its side."""
_SHUT_PAST_M, _SHUT_PAST_RAD = 0.008, 0.06
_CLOSED_M, _CLOSING_M = 0.001, 0.028
_BEAR_DOWN_M = 0.016
"""How far below a surface the compliant fingers are sent, for about 25 N."""


class Stroke(TypedDict):
    width_m: float
    approach: list[float]
    pose: Se3Pose
    grips: bool
    path: list[Se3Pose]
    touch: list[OrientedBoundingBox]


def plan_move_part(ctx: NodeContext, thing: Thing, opening: float, *, grips: bool) -> Stroke:
    """Take a part to `opening`, by gripping it or else by pressing on it."""
    joint, seen = thing.joint(), Scene.of(ctx)
    seen.check_hand_is_free_for(thing)
    change = opening - joint.opening
    if not opening:
        change -= _SHUT_PAST_M if joint.slides else _SHUT_PAST_RAD
    scene, surface = seen.plus(thing.whole.points), thing.graspable
    moving = np.vstack([joint.points, surface.points])

    def central(contacts: Grasps) -> Grasps:
        off_m = np.linalg.norm(contacts.poses[:, :3, 3] - surface.points.mean(axis=0), axis=1)
        return contacts.plus(off_m / 0.03)

    if grips:  # With no room to grip a handle, the fingers bear down on it and drag it.
        grasps = central(grasps_on(surface, seen.hand, seen.table_z))
        # A knob turns more surely by its narrow bar than by the round skirt under it.
        ways = [(grasps.plus(0 if joint.slides else (grasps.widths_m - 0.055).clip(0) / 0.02), True, 0.0)]
        ways += [(central(_drags(surface, joint, change, seen.hand)), False, _BEAR_DOWN_M)]
    else:
        ways = [(_presses(surface, joint, change, seen.hand), False, 0.0)]
        lever_m = np.linalg.norm(joint.velocities(surface.points), axis=1).max()
        change += math.copysign(_STAND_OFF_M / (0.8 * lever_m), change)
    # If no one contact serves all the way, the next attempt goes on from half way.
    for share, (contacts, closes, down_m) in itertools.product((1, 0.5), ways):
        motions = _motions(thing, joint, share * change)
        motions = shifted(np.concatenate([[np.eye(4)], motions]), -down_m * UP) if down_m else motions
        if stroke := _stroke(ctx, thing, contacts, motions, scene, moving, closes):
            return stroke
    raise _no_way(thing)


def _motions(thing: Thing, joint: Joint, change: float) -> Array:
    """Where the part goes, step by step. Each step of a turn is a chord, which strays from the arc by 2 mm."""
    if joint.slides:
        return shifted(np.eye(4), change * joint.axis)[None]
    lever_m = np.linalg.norm(np.cross(thing.meant.pose[:3, 3] - joint.pivot, joint.axis))
    count = math.ceil(abs(change) * max(math.sqrt(lever_m / (8 * 0.002)), 0.5))
    return turns(joint.axis, np.linspace(0, change, count + 1)[1:], joint.pivot)


def plan_push(ctx: NodeContext, thing: Thing, goal: Array) -> Stroke:
    """With the fingers apart, as two points of contact keep an object on its line."""
    seen, points = Scene.of(ctx), thing.whole.points
    seen.check_hand_is_free_for(thing)
    shift = (goal - thing.position) * (1, 1, 0)
    ahead = unit(shift)
    across = np.cross(UP, ahead)
    along_m, aside_m = (points - thing.position) @ ahead, (points - thing.position) @ across
    width_m = float(np.clip(0.5 * np.ptp(aside_m) - _FINGER_M, _CLOSED_M, seen.hand.widest_m))
    met = np.abs(np.abs(aside_m) - width_m / 2 - _FINGER_M / 2) < _FINGER_M
    back_m = along_m[met].min(initial=0) - _FINGER_M - _STAND_OFF_M
    start = thing.position + back_m * ahead + (seen.hand.tip_m + 0.003) * UP
    tilts_rad = np.radians([0, 15, -15, 30, 45])
    approaches = np.outer(np.sin(tilts_rad), ahead) - np.outer(np.cos(tilts_rad), UP)
    poses = frames(start, np.array([across, -across])[:, None], approaches).reshape(-1, 4, 4)
    contacts = Grasps(poses, np.full(len(poses), width_m), np.zeros(len(poses)))
    motions = shifted(np.eye(4), shift + _STAND_OFF_M * ahead)[None]
    scene = seen.plus(points)
    stroke = _stroke(ctx, thing, contacts, motions, scene, points, grips=False)
    if not stroke:  # With no room behind it, the object is gripped and slid along.
        grasps = grasps_on(thing.whole, seen.hand, thing.position[2])
        stroke = _stroke(ctx, thing, grasps, _way_round(thing, shift, seen), scene, points, grips=True)
    if not stroke:
        raise _no_way(thing)
    return stroke


def _way_round(thing: Thing, shift: Array, seen: Scene) -> Array:
    """Where a sliding object goes: to the goal, by way of a corner if that shoves less aside."""
    points, around = (
        thing.whole.points - thing.position,
        seen.without(thing.whole.points).points - thing.position,
    )
    tree = cKDTree(around[(around[:, 2] > 0.005) & (around[:, 2] < points[:, 2].max() + 0.01), :2])
    asides = np.outer([0, 0.2, -0.2, 0.4, -0.4], np.cross(UP, shift))
    corners = np.concatenate([share * shift + asides for share in (0.5, 0.8, 0.2)])
    ways = np.concatenate([np.linspace(0 * shift, corners, 10), np.linspace(corners, shift, 10)])
    overlaps_m = np.maximum(np.linalg.norm(points[:, :2], axis=1).max() - tree.query(ways[..., :2])[0], 0)
    lengths_m = np.linalg.norm(corners, axis=1) + np.linalg.norm(shift - corners, axis=1)
    corner = corners[(overlaps_m.mean(axis=0) + 0.05 * lengths_m).argmin()]
    return frames(np.array([corner, shift]), (0, 1, 0), UP)


def _no_way(thing: Thing) -> PlanningFailed:
    return PlanningFailed(f"The hand cannot move {thing} and stay clear and in reach all the way.")


def _presses(surface: Surface, joint: Joint, change: float, hand: Hand) -> Grasps:
    """Poses of the closed fingers, just short of points that face the way from which they will come."""
    travel = joint.velocities(surface.points)
    levers = np.linalg.norm(travel, axis=1)
    ahead = unit(travel) * np.sign(change)
    facing = np.flatnonzero(((surface.normals * ahead).sum(axis=1) < -0.7) & (levers > 0.6 * levers.max()))
    facing = facing[one_per_cell(surface.points[facing], 0.02)]
    points, ahead = surface.points[facing], ahead[facing]
    across = unit(np.cross(UP, ahead))
    poses = []
    for tilt_rad in np.radians([0, 15, 30, 45, 60, 80]):
        for skew_rad in np.radians([0, 40, -40]):
            level = np.cos(skew_rad) * ahead + np.sin(skew_rad) * across
            approach, side = np.cos(tilt_rad) * level - np.sin(tilt_rad) * UP, np.cross(UP, level)
            origin = points - (_STAND_OFF_M + max(hand.tip_m, _FINGER_M)) * ahead
            poses += [
                frames(origin, sign * y, approach)
                for y in (side, np.cross(approach, side))
                for sign in (1, -1)
            ]
    off_centre = np.linalg.norm(points - points.mean(axis=0), axis=1) / 0.1 if len(points) else np.empty(0)
    costs = np.tile(off_centre if joint.slides else 3 * (1 - levers[facing] / levers.max()), len(poses))
    return Grasps(np.concatenate(poses), np.full(len(costs), _CLOSED_M), costs)


def _drags(surface: Surface, joint: Joint, change: float, hand: Hand) -> Grasps:
    """Poses of the closed fingers, slanting down from the side that they will pull to, with their tips on a top."""
    ahead = unit(joint.velocities(surface.points.mean(axis=0, keepdims=True))[0] * np.sign(change))
    tops = surface.points[surface.normals[:, 2] > 0.95]
    tops = tops[one_per_cell(tops, 0.012)]
    slants_rad = np.radians([30, 40, 50])
    approaches = -np.outer(np.sin(slants_rad), ahead) - np.outer(np.cos(slants_rad), UP)
    origins = tops[:, None] - hand.tip_m * approaches + 0.006 * UP - 0.004 * ahead
    across = unit(np.cross(UP, ahead))
    poses = frames(origins, np.array([across, -across])[:, None, None], approaches).reshape(-1, 4, 4)
    return Grasps(poses, np.full(len(poses), _CLOSED_M), np.zeros(len(poses)))


def _stroke(
    ctx: NodeContext, thing: Thing, contacts: Grasps, motions: Array, scene: Scene, moving: Array, grips: bool
) -> Stroke | None:
    """`motions` are where the `moving` points go, step by step. The hand goes with them."""
    contacts = contacts[~just_tried(contacts.poses, scene.hand)]
    contacts = contacts.plus(awkwardness(contacts.poses, scene.hand) / 2)
    still, hand = scene.without(moving).outside(moving, thing.whole.pose), scene.hand
    ways_in = rows_of(np.stack([contacts.poses, backed_off(contacts.poses, _WAY_IN_M)], axis=1))

    def line_of(index: int) -> Array:
        pose, path = contacts.poses[index], motions @ contacts.poses[index]
        return np.array([backed_off(pose, _WAY_IN_M), pose, *path, backed_off(path[-1], _WAY_IN_M)])

    def surcharge(index: int) -> float:
        width_m = contacts.widths_m[index]
        if not math.isfinite(cost := scene.crowding(ways_in[index], width_m)):
            return cost
        line = line_of(index)[1:]
        if not grips:  # The last of a push presses against the part's stop, and goes no further.
            line[-2] = shifted(line[-2], -(_SHUT_PAST_M + 0.004) * unit((line[-2] - line[-3])[:3, 3]))
        rows = rows_of(line)
        rows[:, 3:] = np.unwrap(rows[:, 3:], axis=0)
        # Some fingers reach further as they close.
        closing = still.crowding(rows[:1], max(width_m - _CLOSING_M, _CLOSED_M)) if grips else 0
        return cost + max(still.crowding(rows, width_m), closing)

    def visits() -> Iterator[Visit]:
        swept = [
            box_around(moved(motion, moving), motion @ thing.whole.pose) for motion in (np.eye(4), *motions)
        ]
        for _, index in cheapest_first(contacts.costs, surcharge, patience=40):
            line, width_m = line_of(index), float(contacts.widths_m[index])
            yield Visit(line, width_m, [hand.box(line[1:], width_m), *swept], index)

    visit = first_reachable(ctx, visits())
    if visit is None:
        return None
    pose, *path, _ = map(matrix_to_pose, visit.line[1:])
    return Stroke(
        width_m=visit.width_m,
        approach=visit.joints,
        pose=pose,
        grips=grips,
        path=path,
        touch=visit.touch,
    )
