"""The `manipulation.*` tools. An `item` or a `target` is a name, a query, a cloud, or what `find` gave."""

from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypedDict

import numpy as np

from gap_core.context import NodeContext
from gap_core.errors import GraspFailed, ToolError, ValidationFailed
from gap_core.tools import tool
from gap_core.types import OrientedBoundingBox, Se3Pose, matrix_to_pose, pose_to_matrix
from gap_manipulation import carrying, finding, outcomes, strokes
from gap_manipulation.carrying import Held, PickPlan, PlacePlan
from gap_manipulation.geometry import Array, backed_off, vector
from gap_manipulation.hand import Hand
from gap_manipulation.placements import Destination, checked_offset
from gap_manipulation.strokes import Stroke

_EMPTY = 0.03
"""The gripper's opening, as a fraction, when nothing is between the fingers."""
_NEAR_ENOUGH = {"m": 0.012, "rad": 0.12}
_RESOLVED = {"m": 0.003, "rad": 0.04}
"""The least difference in an opening that cameras tell."""
_SHUT = {"m": 0.005, "rad": 0.1}
_PUSHED_M = 0.02
_IN_PLACE_M = 0.015
_ARRIVED_M = {True: 0.006, False: 0.02}
"""How far short a contact may stop the fingers, if they are to grip, and if they are only to press."""

Relation = Literal["on", "in"]


class Found(TypedDict):
    item: dict[str, Any]
    target: dict[str, Any] | None


class Progress(Found):
    done: bool


@tool(name="manipulation.find", tags=("perception",))
def find(ctx: NodeContext, item: Any, target: Any = None, refresh: bool = False) -> Found:
    """Find what is meant, moving the arm to look from elsewhere if need be.

    Of like items, it takes one that is not at the `target` yet.
    With `refresh`, an item that was found already is found again if the arm has moved since.
    """
    item = finding.refreshed(ctx, item) if refresh else item
    if target is None:
        return {"item": dict(finding.find(ctx, item)[0].found), "target": None}
    thing, place = finding.find_to_move(ctx, item, target)
    return {"item": dict(thing.found), "target": dict(place.found)}


@tool(name="manipulation.plan_pick", tags=("planning",))
def plan_pick(
    ctx: NodeContext,
    item: Any,
    target: Any = None,
    relation: Relation = "on",
    offset: list[float] | None = None,
    lying: bool = False,
) -> PickPlan:
    """The best grasp that is clear and in reach, and with a `target`, that also lets it be put down there."""
    if target is None:
        return carrying.plan_pick(ctx, finding.find(ctx, item)[0], None)
    thing, place = finding.find_to_move(ctx, item, target)
    return carrying.plan_pick(ctx, thing, Destination.checked(place, relation, offset, lying))


@tool(name="manipulation.plan_place", tags=("planning",))
def plan_place(
    ctx: NodeContext,
    held: Held,
    target: Any,
    relation: Relation = "on",
    offset: list[float] | None = None,
    lying: bool = False,
) -> PlacePlan:
    """Where and how to put down what is held."""
    (place,) = finding.find(ctx, target)
    return carrying.plan_place(ctx, held, Destination.checked(place, relation, offset, lying))


@tool(name="manipulation.plan_move_part", tags=("planning",))
def plan_move_part(ctx: NodeContext, item: Any, opening: float | None = None, grips: bool = True) -> Stroke:
    """How to take a drawer, door or knob to an opening, in metres or radians from shut. By default, all the way."""
    (thing,) = finding.find(ctx, item)
    return strokes.plan_move_part(ctx, thing, thing.joint().checked(opening), grips=grips)


@tool(name="manipulation.plan_push", tags=("planning",))
def plan_push(ctx: NodeContext, item: Any, target: Any, offset: list[float] | None = None) -> Stroke:
    """How to push an object to the target's place, plus `offset`."""
    thing, place = finding.find(ctx, item, target)
    return strokes.plan_push(ctx, thing, place.meant.pose[:3, 3] + checked_offset(offset))


@tool(name="manipulation.stroke")
def stroke(ctx: NodeContext, plan: Stroke) -> None:
    """Make a planned stroke, and let go. A part's stop may end it early, so look at the result afterwards."""
    touch, last = plan["touch"], plan["pose"]
    firmly = partial(ctx.tool, touch=touch, max_force_n=Hand.of(ctx).max_force_n)
    ctx.tool("robot.move_to_joints", joint_config=plan["approach"], tolerance=0.02)
    start = Hand.of(ctx).pose
    try:  # Softly, as the fingers come within millimetres of furniture that would not give way.
        ctx.tool("robot.move_compliantly", pose=last, touch=touch, speed=0.25, stiffness_n_m=2000)
    except ToolError:
        if np.linalg.norm(Hand.of(ctx).pose[:3, 3] - vector(last["position"])) > _ARRIVED_M[plan["grips"]]:
            _back_out(ctx, start, touch)
            raise
    if plan["grips"]:
        ctx.tool("robot.close_gripper", settle_steps=20)
        check_grip(ctx)
    with suppress(ToolError):
        for pose in plan["path"]:
            on_the_spot = np.linalg.norm(vector(pose["position"]) - vector(last["position"])) < _IN_PLACE_M
            move = partial(firmly, pose=(last := pose), tolerance=0.006 if pose is plan["path"][-1] else 0.02)
            if on_the_spot:
                move("robot.go_to_pose_cartesian")
            else:  # Fingers that only press would slide off if they gave way.
                move("robot.move_compliantly", speed=0.35, stiffness_n_m=300 if plan["grips"] else 2000)
    ctx.tool("robot.open_gripper", width_m=plan["width_m"], settle_steps=25)
    retreat = matrix_to_pose(backed_off(Hand.of(ctx).pose, 0.05))
    firmly("robot.go_to_pose_cartesian", pose=retreat, tolerance=0.01)


@tool(name="manipulation.reach")
def reach(ctx: NodeContext, pose: Se3Pose, touch: list[OrientedBoundingBox], tolerance: float = 0.0) -> None:
    """Go straight to a pose. If a contact stops the hand, it comes back out, so that it is free to try again."""
    start = Hand.of(ctx).pose
    try:
        ctx.tool("robot.go_to_pose_cartesian", pose=pose, touch=touch, tolerance=tolerance)
    except ToolError:
        _back_out(ctx, start, touch)
        raise


def _back_out(ctx: NodeContext, start: Array, touch: list[OrientedBoundingBox]) -> None:
    with suppress(ToolError):  # The first error says more.
        ctx.tool("robot.go_to_pose_cartesian", pose=matrix_to_pose(start), touch=touch, tolerance=0.01)


@tool(name="manipulation.check_grip")
def check_grip(ctx: NodeContext) -> None:
    """Raise GraspFailed if the fingers have closed on nothing."""
    if ctx.tool("robot.get_gripper")["position"] < _EMPTY:
        raise GraspFailed("The fingers hold nothing.")


@tool(name="manipulation.check_placed", tags=("perception",))
def check_placed(ctx: NodeContext, held: Held, rest: Se3Pose, target: Any, relation: Relation = "on") -> None:
    """Raise ValidationFailed if the cameras show that the object is not where it should have come to rest."""
    (place,) = finding.find(ctx, target)
    outcomes.check_placed(ctx, held, pose_to_matrix(rest), Destination.checked(place, relation, None, False))


@tool(name="manipulation.check_opening", tags=("perception",))
def check_opening(
    ctx: NodeContext, item: Any, opening: float | None = None, insist: bool = False
) -> Progress:
    """Whether a part is at an opening. With `insist`, it must be."""
    thing = finding.find_moving(ctx, item)
    joint = thing.joint()
    goal, unit = joint.checked(opening), "m" if joint.slides else "rad"
    left = abs(goal - joint.opening)
    near_enough = float(np.clip(goal / 2, _RESOLVED[unit], _NEAR_ENOUGH[unit])) if goal else _SHUT[unit]
    if insist and left > near_enough:
        raise ValidationFailed(f"{str(thing).capitalize()} has {left:.3f} {unit} to go.")
    # No camera can tell shut from nearly shut, so it has to be pressed against its stop.
    return {
        "done": insist or (left <= _RESOLVED[unit] and goal != 0),
        "item": dict(thing.found),
        "target": None,
    }


@tool(name="manipulation.check_pushed", tags=("perception",))
def check_pushed(
    ctx: NodeContext, item: Any, target: Any, offset: list[float] | None = None, insist: bool = False
) -> Progress:
    """Whether an object is at the target's place, plus `offset`. With `insist`, it must be."""
    thing, place = finding.find(ctx, finding.refreshed(ctx, item), target)
    left_m = float(np.linalg.norm((place.meant.pose[:3, 3] + checked_offset(offset) - thing.position)[:2]))
    if insist and left_m > _PUSHED_M:
        raise ValidationFailed(f"{str(thing).capitalize()} has {left_m:.3f} m to go.")
    return {"done": left_m <= _PUSHED_M, "item": dict(thing.found), "target": dict(place.found)}
