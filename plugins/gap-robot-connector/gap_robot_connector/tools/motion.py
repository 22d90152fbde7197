"""The `motion.*` tools, which plan and check without moving the arm."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Literal, TypedDict, TypeVar

import attrs
import numpy as np

from gap_core.context import NodeContext
from gap_core.errors import BadInput, PlanningFailed
from gap_core.tools import tool
from gap_core.types import (
    JointState,
    OrientedBoundingBox,
    PointCloud,
    Se3Pose,
    Trajectory,
    Vec3,
    matrix_to_pose,
)
from gap_robot_connector.arguments import check_arm_id, checked_joints, checked_waypoints, fingertip_targets
from gap_robot_connector.arm import Arm, Array, MeasuredGripper, Refused, as_vec3
from gap_robot_connector.avoidance.declared import Obstacle
from gap_robot_connector.avoidance.motion_note import PathKind
from gap_robot_connector.avoidance.refusals import CamerasFailed, Obstructed
from gap_robot_connector.avoidance.request import Request
from gap_robot_connector.avoidance.touch import Region, Touch, Touchable
from gap_robot_connector.control.driver import refusals_of
from gap_robot_connector.mapping.depth import NO_POINTS, moved
from gap_robot_connector.tools.gripper import opening_for

if TYPE_CHECKING:
    from gap_robot_connector.avoidance.navigator import Navigator
    from gap_robot_connector.avoidance.routes import Router

T = TypeVar("T")

_LARGEST_HELD_M = 1.0


class Plan(TypedDict):
    trajectory: Trajectory
    path: PathKind


class Verdict(TypedDict):
    free: bool
    reason: str | None
    link: str | None
    position: Vec3 | None


class Reachability(TypedDict):
    reachable: list[bool]
    reasons: list[str | None]
    joint_configs: list[list[float] | None]
    turns_rad: list[float | None]
    """The most that a joint would turn to get to the first pose."""


class Declared(TypedDict):
    obstacles: list[str]


class KnownObstacles(Declared):
    seen: PointCloud
    hidden: PointCloud
    held: PointCloud
    table_z: float


class HandLink(TypedDict):
    name: str
    spheres: Array
    """Rows of x, y, z and radius."""
    poses: Array
    """In the frame of the fingertips: one, or for a finger, one at each width."""


class HandShape(TypedDict):
    links: list[HandLink]
    max_force_n: float
    """For pushing: twice the arm's default, or less if the robot would stop itself."""
    widths_m: list[float]
    """Between the fingers, at even steps from closed to open."""
    width_m: float
    pose: Se3Pose


class MotionTools:
    """A part of `RobotConnector`, which gives the attributes below."""

    arm: Arm
    _navigator: "Navigator"

    @tool(name="motion.plan", tags=("planning",))
    def plan_motion(
        self,
        pose: Se3Pose | None = None,
        joint_config: JointState | list[float] | None = None,
        tcp_offset: Vec3 | None = None,
        z_approach: float = 0.0,
        touch: Touch = None,
        arm_id: int = 0,
        ctx: NodeContext | None = None,
    ) -> Plan:
        """The path that robot.go_to_pose or robot.move_to_joints would take. Raises PlanningFailed if there is none."""
        names = self.arm.kinematics.joint_names
        with self._asking("motion.plan", arm_id, touch, ctx) as request:
            if (pose is None) == (joint_config is None):
                raise Refused("Give either pose or joint_config.")
            if pose is None:
                choose = methodcaller("to_joints", checked_joints("joint_config", joint_config, names))
            else:
                choose = methodcaller("to_pose", fingertip_targets(pose, tcp_offset, z_approach))
            route = _outcome(lambda: self._navigator.route("motion.plan", choose, request, ctx))
        if isinstance(route, Refused):
            raise PlanningFailed(str(route))
        waypoints = [JointState(positions=row, names=list(names)) for row in route.waypoints.tolist()]
        return {"trajectory": {"waypoints": waypoints}, "path": route.kind}

    @tool(name="motion.check", tags=("planning",))
    def check_motion(
        self, trajectory: Trajectory, touch: Touch = None, arm_id: int = 0, ctx: NodeContext | None = None
    ) -> Verdict:
        """Whether robot.execute_trajectory would accept a trajectory from here, and if not, why."""
        with self._asking("motion.check", arm_id, touch, ctx) as request:
            choose = methodcaller("along", checked_waypoints(trajectory, self.arm.kinematics.joint_names))
            route = _outcome(lambda: self._navigator.route("motion.check", choose, request, ctx))
        if isinstance(route, Obstructed):
            position = as_vec3(route.hit.position)
            return {"free": False, "reason": str(route), "link": route.link, "position": position}
        reason = str(route) if isinstance(route, Refused) else None
        return {"free": reason is None, "reason": reason, "link": None, "position": None}

    @tool(name="motion.reachable", tags=("planning",))
    def reachable(
        self,
        poses: list[Se3Pose | list[Se3Pose]],
        tcp_offset: Vec3 | None = None,
        z_approach: float = 0.0,
        width_m: float | None = None,
        touch: Touch = None,
        arm_id: int = 0,
        ctx: NodeContext | None = None,
    ) -> Reachability:
        """For each pose, or list of poses joined by straight lines, whether the arm can be there and is clear.

        The fingers are as they are now, or `width_m` apart (0 is fully open). motion.plan finds the way there.
        """
        with self._asking("motion.reachable", arm_id, touch, ctx) as request:
            if not isinstance(poses, list | tuple) or any(
                isinstance(each, list) and not each for each in poses
            ):
                raise Refused(f"poses is {reprlib.repr(poses)}. Give a list of poses, or of lists of poses.")
            visits = [
                [
                    *fingertip_targets(first, tcp_offset, z_approach),
                    *(fingertip_targets(each, tcp_offset)[0] for each in rest),
                ]
                for first, *rest in (each if isinstance(each, list) else [each] for each in poses)
            ]
            if width_m is not None:
                request = attrs.evolve(request, opening=opening_for(self.arm, width_m))

            def visit_all(router: "Router") -> list[Array | Refused]:
                return [_outcome(partial(router.visit, targets)) for targets in visits]

            outcomes = self._navigator.answer(visit_all, request)
        return {
            "reachable": [not isinstance(each, Refused) for each in outcomes],
            "reasons": [str(each) if isinstance(each, Refused) else None for each in outcomes],
            "joint_configs": [None if isinstance(each, Refused) else each.tolist() for each in outcomes],
            "turns_rad": [
                None if isinstance(each, Refused) else float(abs(each - request.start).max())
                for each in outcomes
            ],
        }

    @tool(name="motion.get_obstacles")
    def get_obstacles(self, arm_id: int = 0) -> KnownObstacles:
        """Look, and give all that is known to be in the arm's way or in its hand."""
        with refusals_of("motion.get_obstacles"):
            check_arm_id(arm_id)
            known, look = self._navigator.look()
            held = known.load.outline if known.load else NO_POINTS
            return {
                "seen": {"points": known.map.seen.copy()},
                "hidden": {"points": known.map.hidden.copy()},
                "held": {"points": moved(self.arm.kinematics.fingertip(look.joints), held)},
                "obstacles": list(self._navigator.declared),
                "table_z": float(self._navigator.table_z),
            }

    @tool(name="motion.get_hand")
    def get_hand(self, arm_id: int = 0) -> HandShape:
        """The spheres that cover the hand, for a grasp planner, and the fingertips' pose and width now."""
        from gap_robot_connector.mapping.held import half_gap_m

        with refusals_of("motion.get_hand"):
            check_arm_id(arm_id)
            arm, model = self.arm, self.arm.kinematics.spheres
            links = [link for link in model.links if link.name in model.hand]
            gap_m = (
                arm.finger_gap_m if isinstance(arm, MeasuredGripper) else lambda at: 2 * half_gap_m(model, at)
            )
            to_tip = np.linalg.inv(model.chain.tip)
            return {
                "links": [
                    HandLink(name=k.name, spheres=k.spheres.copy(), poses=to_tip @ k.poses) for k in links
                ],
                "widths_m": [gap_m(at) for at in np.linspace(0, 1, max(len(link.poses) for link in links))],
                "width_m": gap_m(arm.gripper_fraction()),
                "max_force_n": min(
                    2 * arm.limits.max_force_n, (arm.limits.max_force_n + arm.limits.reflex_force_n) / 2
                ),
                "pose": matrix_to_pose(arm.kinematics.fingertip(arm.joints())),
            }

    @tool(name="motion.set_held")
    def set_held(self, points: Array, arm_id: int = 0) -> None:
        """Say what the hand holds, as N x 3 points of the world, where that is known better than it is seen."""
        with refusals_of("motion.set_held"):
            check_arm_id(arm_id)
            outline = np.asarray(points) if isinstance(points, np.ndarray | list) else NO_POINTS
            tip = self.arm.kinematics.fingertip(self.arm.joints())[:3, 3]
            is_cloud = (
                outline.dtype.kind in "if" and outline.ndim == 2 and outline.shape[1] == 3 and len(outline)
            )
            if not (is_cloud and np.linalg.norm(outline - tip, axis=1).max() < _LARGEST_HELD_M):
                raise Refused(
                    f"Give points as rows of x, y and z, within {_LARGEST_HELD_M:g} m of the fingertips."
                )
            self._navigator.hold(outline.astype(np.float32))

    @tool(name="motion.add_obstacle")
    def add_obstacle(
        self, name: str, obb: OrientedBoundingBox, shape: Literal["box", "cylinder"] = "box", arm_id: int = 0
    ) -> Declared:
        """Declare what the cameras cannot see, or a place to keep out of. It replaces an obstacle of that name."""
        with refusals_of("motion.add_obstacle"):
            check_arm_id(arm_id)
            if not isinstance(name, str) or not isinstance(shape, str) or shape not in ("box", "cylinder"):
                raise Refused('Give the name as text, and the shape as "box" or "cylinder".')
            try:
                self._navigator.declare(Obstacle.of(name, Region.checked("obb", obb).box(), shape))
            except BadInput as mistake:
                raise Refused(str(mistake)) from None
            return {"obstacles": list(self._navigator.declared)}

    @tool(name="motion.remove_obstacle")
    def remove_obstacle(self, name: str, arm_id: int = 0) -> Declared:
        """Take back a declared obstacle."""
        with refusals_of("motion.remove_obstacle"):
            check_arm_id(arm_id)
            self._navigator.withdraw(name)
            return {"obstacles": list(self._navigator.declared)}

    @tool(name="motion.clear_map")
    def clear_map(self, arm_id: int = 0) -> None:
        """Forget what the cameras have seen, as after the cell was rearranged out of their sight."""
        with refusals_of("motion.clear_map"):
            check_arm_id(arm_id)
            self._navigator.forget_map()

    @contextmanager
    def _asking(self, name: str, arm_id: int, touch: Touch, ctx: NodeContext | None) -> Iterator[Request]:
        with refusals_of(name):
            check_arm_id(arm_id)
            Touchable.checked(touch, self._navigator.declared)
            yield Request(self.arm.joints(), touch, ctx.cancel_token.raise_if_set if ctx else lambda: None)


def _outcome(ask: Callable[[], T]) -> T | Refused:
    """A refusal of the motion is an answer. One of the cameras is an error."""
    try:
        return ask()
    except CamerasFailed:
        raise
    except Refused as refusal:
        return refusal
