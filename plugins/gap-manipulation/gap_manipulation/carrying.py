"""Planning to pick an object up and to put it down. A grasp is chosen with its destination in mind."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypedDict

import attrs
import numpy as np
from scipy.spatial import cKDTree  # type: ignore[import-untyped]

from gap_core.context import NodeContext
from gap_core.errors import PlanningFailed
from gap_core.types import OrientedBoundingBox, Se3Pose, matrix_to_pose, pose_to_matrix
from gap_manipulation.geometry import (
    UP,
    Array,
    angles_between,
    backed_off,
    box_around,
    moved,
    near,
    one_per_cell,
    shifted,
    turns,
)
from gap_manipulation.grasps import Grasps, grasps_on, unsteadiness
from gap_manipulation.hand import Hand, Scene, rows_of
from gap_manipulation.placements import Destination, Placements, placements
from gap_manipulation.ranking import cheapest_first
from gap_manipulation.reaching import APPROACH_M, Visit, awkwardness, first_reachable
from gap_manipulation.sight import swing_in_hand
from gap_manipulation.things import Thing

_LIFT_M, _OUT_M = 0.07, (0.08, 0, 0.04)
_FIRM, _SWUNG_COSINE = 2.0, 0.8
_MOST_GRASPS = 1500
"""How many unlike grasps may fail at a destination before the search gives up."""


class Held(TypedDict):
    item: str
    same: Any
    """The query that finds it again, or None if it was given as a cloud."""
    shape: Array
    """In its own frame."""
    grasp: Se3Pose
    """Of the fingertips, in that frame."""
    width_m: float
    is_firm: bool
    """Whether it can be trusted to stay as it was gripped."""


class PickPlan(TypedDict):
    width_m: float
    approach: list[float]
    pose: Se3Pose
    lifted: Se3Pose
    touch: list[OrientedBoundingBox]
    points: Array
    held: Held


class PlacePlan(TypedDict):
    approach: list[float]
    pose: Se3Pose
    width_m: float
    retreat: Se3Pose
    touch: list[OrientedBoundingBox]
    rest: Se3Pose
    """Where the object should end."""


def plan_pick(ctx: NodeContext, thing: Thing, destination: Destination | None) -> PickPlan:
    seen, whole = Scene.of(ctx), thing.whole
    if (
        destination
        and not destination.offset.any()
        and np.array_equal(destination.target.position, thing.position)
    ):
        raise ValueError(
            f"{str(thing).capitalize()} cannot be put {destination.relation} itself. Say which is which."
        )
    seen.check_hand_is_free_for(thing)
    scene, to_item = seen.plus(whole.points), np.linalg.inv(whole.pose)
    shape, others = moved(to_item, whole.points), seen.without(whole.points)
    grasps = grasps_on(thing.graspable, scene.hand, thing.position[2])
    grasps = grasps.plus(unsteadiness(grasps, whole.points))
    looseness, grasps = grasps.costs, grasps.plus(awkwardness(grasps.poses, scene.hand))
    ways_in = rows_of(np.stack([grasps.poses, backed_off(grasps.poses, APPROACH_M)], axis=1))
    lifts = _lifts(whole.points, others)
    placer = destination and _Placer.of(shape, destination, others)
    if placer and placer.places.ways_out[0, 2] < 0.5:  # Only a level hand fits under a roof.
        grasps = grasps.plus(5 * np.abs(grasps.poses[:, 2, 2]))
    unplaceable: set[bytes] = set()

    def way_up(index: int) -> tuple[float, Array]:
        pose, width_m = grasps.poses[index], grasps.widths_m[index]
        for cost, lift in lifts:
            if others.crowding(rows_of(np.array([pose, shifted(pose, lift)])), width_m) < 3:
                return cost - lifts[0][0], lift
        return math.inf, UP

    def surcharge(index: int) -> float:
        cost = scene.crowding(ways_in[index], grasps.widths_m[index])
        if math.isfinite(cost):
            cost += way_up(index)[0]
        return cost + placing(index) if math.isfinite(cost) else cost

    def placing(index: int) -> float:
        if not placer:
            return 0
        pose = grasps.poses[index]
        like = (
            np.round([*pose[:3, 3] / 0.02, *pose[:3, 2] * 3, *np.abs(pose[:3, 1]) * 3]).astype(int).tobytes()
        )
        if like in unplaceable or len(unplaceable) > _MOST_GRASPS:
            return math.inf
        for cost, _ in placer.options(to_item @ pose, pose, grasps.widths_m[index]):
            return cost
        unplaceable.add(like)
        return math.inf

    def visit_of(index: int) -> Visit:
        pose, width_m = grasps.poses[index], float(grasps.widths_m[index])
        line = np.array([backed_off(pose, APPROACH_M), pose, shifted(pose, way_up(index)[1])])
        swept = np.vstack([whole.points, whole.points + (line[2] - pose)[:3, 3]])
        return Visit(line, width_m, [scene.hand.box(line[1:], width_m), box_around(swept, whole.pose)], index)

    def can_place(visit: Visit) -> bool:
        if not placer:
            return True
        visits = placer.visits(to_item @ visit.line[1], visit.line[1], visit.width_m)
        return first_reachable(ctx, visits, most=3) is not None

    reasons: list[str] = []
    ranked = (visit_of(at) for _, at in cheapest_first(grasps.costs, surcharge, patience=24))
    visit = first_reachable(ctx, ranked, also=can_place, on_refusal=reasons.append)
    if visit is None:
        why = f" The planner refused the best: {reasons[0]}" if reasons else ""
        raise PlanningFailed(_no_grasp(thing, grasps, destination) + why)
    pose, lifted = map(matrix_to_pose, visit.line[1:])
    held: Held = {
        "item": thing.found["item"],
        "same": thing.found.get("same"),
        "shape": shape,
        "grasp": matrix_to_pose(to_item @ visit.line[1]),
        "width_m": visit.width_m,
        "is_firm": bool(looseness[visit.index] < _FIRM),
    }
    return PickPlan(
        width_m=visit.width_m,
        approach=visit.joints,
        pose=pose,
        lifted=lifted,
        touch=visit.touch,
        points=whole.points,
        held=held,
    )


def plan_place(ctx: NodeContext, held: Held, destination: Destination) -> PlacePlan:
    shape, grasp, width_m = held["shape"], pose_to_matrix(held["grasp"]), held["width_m"]
    cameras = [] if held["is_firm"] else ctx.tool("robot.get_observation")["cameras"]
    hand = Hand.of(ctx).pose
    gripped = hand @ np.linalg.inv(grasp)
    swing = swing_in_hand(moved(gripped, shape), hand, cameras)
    in_hand = moved(swing @ gripped, shape)
    if cameras:
        ctx.tool("motion.set_held", points=in_hand)
    seen = Scene.of(ctx).without(in_hand)

    # One that has swung far would slip out if it were turned. It is put down as it hangs, and falls flat.
    middle = (in_hand.min(axis=0) + in_hand.max(axis=0)) / 2
    as_it_hangs = shifted(np.eye(4), (*middle[:2], in_hand[:, 2].min()))
    for frame in [swing @ gripped, as_it_hangs][:: 1 if swing[2, 2] > _SWUNG_COSINE else -1]:
        placer = _Placer.of(moved(np.linalg.inv(frame), in_hand), destination, seen)
        grasp = np.linalg.inv(frame) @ hand
        if visit := first_reachable(ctx, placer.visits(grasp, hand, width_m)):
            pose, retreat = map(matrix_to_pose, visit.line[1:])
            rest = matrix_to_pose(placer.places.resting[visit.index])
            return PlacePlan(
                approach=visit.joints,
                pose=pose,
                width_m=width_m,
                retreat=retreat,
                touch=visit.touch,
                rest=rest,
            )
    raise PlanningFailed(f"There is no room {destination} for the {held['item']}, within the arm's reach.")


@attrs.frozen(eq=False)
class _Placer:
    shape: Array
    scene: Scene
    places: Placements

    @classmethod
    def of(cls, shape: Array, destination: Destination, seen: Scene) -> _Placer:
        scene = seen.plus(destination.target.whole.points)
        return cls(shape, scene, placements(shape, destination, scene))

    def options(self, grasp: Array, start: Array, width_m: float) -> Iterator[tuple[float, int]]:
        """The places at which a hand with this grasp has room, best first. It comes from the pose `start`."""
        poses = self.places.poses @ grasp
        costs = self.places.costs + 0.25 * angles_between(poses, start) + awkwardness(poses) / 2
        costs[costs > costs.min() + 5] = math.inf
        line = [shifted(poses, APPROACH_M * self.places.ways_out), poses, backed_off(poses, 0.04)]
        ways = rows_of(np.stack(line, axis=1))
        return cheapest_first(costs, lambda index: self.scene.crowding(ways[index], width_m), patience=8)

    def visits(self, grasp: Array, start: Array, width_m: float) -> Iterator[Visit]:
        for _, index in self.options(grasp, start, width_m):
            place, way_out = self.places.poses[index], self.places.ways_out[index]
            pose, points = place @ grasp, moved(place, self.shape)
            rise = way_out * self._rise_m(points, way_out)
            line = np.array([shifted(pose, rise), pose, backed_off(pose, APPROACH_M)])
            touch = [
                self.scene.hand.box(line[1:], width_m),
                box_around(np.vstack([points, points + rise / 2]), place),
            ]
            yield Visit(line, width_m, touch, index)

    def _rise_m(self, points: Array, way_out: Array) -> float:
        """How far back the way in begins: clear of the walls round the place."""
        own, around = points - points.mean(axis=0), self.scene.points - points.mean(axis=0)
        radius_m = np.linalg.norm(np.cross(own, way_out), axis=1).max() + 0.02
        beside = around[np.linalg.norm(np.cross(around, way_out), axis=1) < radius_m]
        wall_m = (beside @ way_out).max(initial=-1) - (own @ way_out).min()
        return float(np.clip(wall_m + 0.03, 0.04, 0.2))


def _lifts(points: Array, others: Scene) -> list[tuple[float, Array]]:
    """Ways to take an object off its support, with their costs: straight up, or out from under something."""
    hidden = others.hidden[~near(others.hidden, points, 0.03)]
    around = np.vstack([others.points, hidden])
    tree, points = (
        cKDTree(around[around[:, 2] > points[:, 2].min() + 0.01]),
        points[one_per_cell(points, 0.015)],
    )
    ways = [
        (0.0, _LIFT_M * UP),
        *((0.4, each) for each in turns(UP, np.arange(8) * np.pi / 4)[:, :3, :3] @ _OUT_M),
    ]

    def bumps(lift: Array) -> float:
        # It needs room overhead too, to be carried off from there.
        swept = np.vstack([points + lift / 2, points + lift, points + lift + 0.04 * UP])
        return 40 * float(np.isfinite(tree.query(swept, distance_upper_bound=0.008)[0]).mean())

    if not bumps(ways[0][1]):
        return ways
    return sorted(((cost + bumps(lift), lift) for cost, lift in ways), key=lambda way: way[0])


def _no_grasp(thing: Thing, grasps: Grasps, destination: Destination | None) -> str:
    if not len(grasps.costs):
        return f"No part of {thing} fits between the fingers."
    purpose = f", and also when it is put {destination}" if destination else ""
    place = ", ".join(f"{each:.2f}" for each in thing.position)
    return f"There is no grasp on {thing}, at ({place}), where the hand is clear and in reach{purpose}."
