"""The `robot.*` tools, written once for every `Arm`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypedDict

import attrs
import numpy as np

from gap_core.connector import Connector
from gap_core.context import NodeContext, current_run
from gap_core.errors import PlanningFailed
from gap_core.tools import tool
from gap_core.types import ArmState, JointState, Observation, Se3Pose, Trajectory, Vec3
from gap_robot_connector import paths
from gap_robot_connector.arguments import (
    check_arm_id,
    checked_amount,
    checked_flag,
    checked_joints,
    checked_waypoints,
    fingertip_targets,
)
from gap_robot_connector.arm import Arm, Array, Refused, state_of
from gap_robot_connector.avoidance.declared import Avoid
from gap_robot_connector.avoidance.motion_note import PathKind
from gap_robot_connector.avoidance.request import Request
from gap_robot_connector.avoidance.touch import Touch
from gap_robot_connector.control.driver import Driver, Motion, refusals_of
from gap_robot_connector.control.options import MotionOptions
from gap_robot_connector.control.resuming import check_posture, posture_of
from gap_robot_connector.tools.contact import ContactTools
from gap_robot_connector.tools.gripper import GripperResult, gripper_state, opening_for
from gap_robot_connector.tools.motion import MotionTools

if TYPE_CHECKING:
    from gap_robot_connector.avoidance.routes import Route, Router

_TOLERANCE_M = 0.002
_TOLERANCE_RAD = 0.005
_RAD_PER_M = 10
"""A tolerance of 1 mm in position allows 0.01 rad in rotation."""


class PoseResult(TypedDict):
    pose: Se3Pose


class MotionResult(ArmState):
    path: PathKind


class IkResult(TypedDict):
    joint_config: JointState
    success: bool
    """Always true, as a failure raises. Scripts written for GaP read it."""


class RobotConnector(ContactTools, MotionTools, Connector):
    """A connector to one arm. Each motion returns the arm's state at its end."""

    def __init__(self, arm: Arm, avoid: Avoid | None = None) -> None:
        from gap_robot_connector.avoidance.navigator import Navigator

        self.arm = arm
        self._driver = Driver(arm, self.simulated)
        self._navigator = Navigator(arm, avoid or Avoid(), self._driver.watch, self.simulated)

    def begin_run(self) -> None:
        self._driver.resume()

    def end_run(self) -> None:
        self._driver.end_unattended()

    def stop(self) -> None:
        self._driver.stop()

    def is_moving(self) -> bool:
        with suppress(Refused):  # An arm that reports a fault has stopped itself.
            return not self.simulated and self.arm.following()
        return False

    def observer(self) -> Callable[[], Observation]:
        return self.get_observation

    def snapshot(self) -> dict[str, Any]:
        return {
            "arm": self._arm_snapshot(),
            "watch": self._driver.watch.save(),
            "surroundings": self._navigator.save(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        with refusals_of("resume"):
            self._restore_arm(snapshot["arm"])
        self._driver.watch.restore(snapshot["watch"])
        self._navigator.restore(snapshot["surroundings"])

    def _arm_snapshot(self) -> dict[str, Any]:
        return posture_of(self.arm)

    def _restore_arm(self, snapshot: dict[str, Any]) -> None:
        check_posture(self.arm, snapshot)

    @tool(name="robot.get_observation")
    def get_observation(self, arm_id: int = 0) -> Observation:
        """A frame from each camera, and the arm's state."""
        with refusals_of("robot.get_observation"):
            check_arm_id(arm_id)
            observation = self.arm.observe()
            self._navigator.depth_source.observed(observation)
            return observation

    @tool(name="robot.get_camera_pose")
    def get_camera_pose(self, camera_name: str, arm_id: int = 0) -> PoseResult:
        """Where a camera is: x right, y down, z forward."""
        with refusals_of("robot.get_camera_pose"):
            check_arm_id(arm_id)
            poses = self.arm.camera_poses()
            if not isinstance(camera_name, str) or camera_name not in poses:
                choices = f"Choose from {', '.join(poses)}." if poses else "This arm has none."
                raise Refused(f"There is no camera {camera_name!r}. {choices}")
            return {"pose": poses[camera_name]}

    @tool(name="robot.get_ee_pose")
    def get_ee_pose(self, arm_id: int = 0) -> PoseResult:
        """The pose of the hand, which is behind the point between the fingertips."""
        with refusals_of("robot.get_ee_pose"):
            return {"pose": self._state(arm_id)["ee_pose"]}

    @tool(name="robot.get_gripper_pose")
    def get_gripper_pose(self, arm_id: int = 0) -> PoseResult:
        """The pose of the hand, as robot.get_ee_pose gives it."""
        with refusals_of("robot.get_gripper_pose"):
            return {"pose": self._state(arm_id)["ee_pose"]}

    @tool(name="robot.get_gripper")
    def get_gripper(self, arm_id: int = 0) -> GripperResult:
        """How far the gripper is open, from 0 to 1, and in metres."""
        with refusals_of("robot.get_gripper"):
            check_arm_id(arm_id)
            return gripper_state(self.arm)

    @tool(name="robot.solve_ik", tags=("planning",))
    def solve_ik(
        self,
        pose: Se3Pose,
        tcp_offset: Vec3 | None = None,
        arm_id: int = 0,
        seed_config: JointState | list[float] | None = None,
    ) -> IkResult:
        """Joint positions that put the fingertips at a pose. Raises PlanningFailed if there are none.

        They are the nearest to `seed_config`, or else to where the arm is.
        """
        with refusals_of("robot.solve_ik"):
            check_arm_id(arm_id)
            kinematics, (target,) = self.arm.kinematics, fingertip_targets(pose, tcp_offset)
            near = self.arm.joints()
            if seed_config is not None:
                near = checked_joints("seed_config", seed_config, kinematics.joint_names)
            joints = kinematics.solve(target, near)
            if joints is None:
                raise PlanningFailed(paths.out_of_reach_message(target))
            return {
                "joint_config": {"positions": joints.tolist(), "names": list(kinematics.joint_names)},
                "success": True,
            }

    @tool(name="robot.go_to_pose", tags=("sim_step",))
    def go_to_pose(
        self,
        pose: Se3Pose,
        tolerance: float = 0.0,
        max_steps: int = 0,
        tcp_offset: Vec3 | None = None,
        arm_id: int = 0,
        z_approach: float = 0.0,
        nonblocking: bool = False,
        speed: float = 1.0,
        max_force_n: float = 0.0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> MotionResult:
        """Move the fingertips to a pose, straight where that is clear, and else round what is in the way."""
        with self._motion("robot.go_to_pose", ctx) as motion:
            options = MotionOptions.checked(arm_id, tolerance, max_steps, speed, max_force_n)
            targets = fingertip_targets(pose, tcp_offset, z_approach)
            nonblocking = checked_flag("nonblocking", nonblocking)
            kind, path = self._planned(motion, touch, lambda router: router.to_pose(targets))
            if nonblocking:
                motion.start(path, options)
                self._driver.leave_unattended()
                if ctx:
                    ctx.on_halt(self._driver.halt_unattended)
            else:
                motion.reach(path, options, self._short_of_pose(targets[-1], options))
            return {**self._state(), "path": kind}

    @tool(name="robot.go_to_pose_cartesian", tags=("sim_step",))
    def go_to_pose_cartesian(
        self,
        pose: Se3Pose,
        arm_id: int = 0,
        tolerance: float = 0.0,
        max_steps: int = 0,
        tcp_offset: Vec3 | None = None,
        z_approach: float = 0.0,
        speed: float = 1.0,
        max_force_n: float = 0.0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> MotionResult:
        """Move the fingertips to a pose in a straight line, or not at all."""
        with self._motion("robot.go_to_pose_cartesian", ctx) as motion:
            options = MotionOptions.checked(arm_id, tolerance, max_steps, speed, max_force_n)
            targets = fingertip_targets(pose, tcp_offset, z_approach)
            kind, path = self._planned(motion, touch, lambda router: router.straight_to(targets))
            motion.reach(path, options, self._short_of_pose(targets[-1], options))
            return {**self._state(), "path": kind}

    @tool(name="robot.move_to_joints", tags=("sim_step",))
    def move_to_joints(
        self,
        joint_config: JointState | list[float],
        tolerance: float = 0.0,
        max_steps: int = 0,
        arm_id: int = 0,
        speed: float = 1.0,
        max_force_n: float = 0.0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> MotionResult:
        """Move every joint to a position, round whatever is in the way."""
        with self._motion("robot.move_to_joints", ctx) as motion:
            options = MotionOptions.checked(arm_id, tolerance, max_steps, speed, max_force_n)
            goal = checked_joints("joint_config", joint_config, self.arm.kinematics.joint_names)
            return self._pass_through(motion, options, touch, lambda router: router.to_joints(goal))

    @tool(name="robot.execute_trajectory", tags=("sim_step",))
    def execute_trajectory(
        self,
        trajectory: Trajectory,
        subsample: int = 1,
        tolerance: float = 0.0,
        max_steps_per_waypoint: int = 0,
        arm_id: int = 0,
        speed: float = 1.0,
        max_force_n: float = 0.0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> MotionResult:
        """Move through joint waypoints. All of them are checked before the first is visited."""
        with self._motion("robot.execute_trajectory", ctx) as motion:
            options = MotionOptions.checked(arm_id, tolerance, 0, speed, max_force_n)
            rows = checked_waypoints(trajectory, self.arm.kinematics.joint_names)
            stride = max(int(checked_amount("subsample", subsample)), 1)
            kept = np.array([*rows[:-1:stride], rows[-1]])
            max_ticks = checked_amount("max_steps_per_waypoint", max_steps_per_waypoint) * len(kept)
            options = attrs.evolve(options, max_ticks=max_ticks)
            return self._pass_through(motion, options, touch, lambda router: router.along(kept))

    @tool(name="robot.go_home", tags=("sim_step",))
    def go_home(
        self,
        arm_id: int = 0,
        tolerance: float = 0.0,
        max_steps: int = 0,
        speed: float = 1.0,
        max_force_n: float = 0.0,
        touch: Touch = None,
        ctx: NodeContext | None = None,
    ) -> MotionResult:
        """Move to the arm's home position, keeping the grip."""
        with self._motion("robot.go_home", ctx) as motion:
            options = MotionOptions.checked(arm_id, tolerance, max_steps, speed, max_force_n)
            if (home := self.arm.home) is None:
                raise Refused('This arm has no home. Set "home" in its cell file.')
            return self._pass_through(
                motion, options, touch, lambda router: router.to_joints(home, any_step=True)
            )

    @tool(name="robot.stop")
    def stop_moving(self, arm_id: int = 0, ctx: NodeContext | None = None) -> ArmState:
        """Bring the arm to rest, keeping the grip. A motion that another node is waiting for fails."""
        with refusals_of("robot.stop"):
            check_arm_id(arm_id)
        self._driver.interrupt()
        # Not through `_motion`, as stopping needs nobody's confirmation.
        with self._driver.motion("robot.stop", ctx or current_run()) as motion:
            motion.brake()
            return self._state()

    @tool(name="robot.open_gripper", tags=("sim_step",))
    def open_gripper(
        self, settle_steps: int = 40, arm_id: int = 0, width_m: float = 0.0, ctx: NodeContext | None = None
    ) -> GripperResult:
        """Open the gripper, fully or to a width, and say how far it opened."""
        with self._motion("robot.open_gripper", ctx) as motion:
            ticks = checked_amount("settle_steps", settle_steps, 40)
            return self._grip(motion, opening_for(self.arm, width_m), 0, ticks, arm_id)

    @tool(name="robot.close_gripper", tags=("sim_step",))
    def close_gripper(
        self, settle_steps: int = 60, arm_id: int = 0, force_n: float = 0.0, ctx: NodeContext | None = None
    ) -> GripperResult:
        """Close the gripper, and say where it stopped: near 0 if it holds nothing."""
        with self._motion("robot.close_gripper", ctx) as motion:
            ticks = checked_amount("settle_steps", settle_steps, 60)
            return self._grip(motion, 0, checked_amount("force_n", force_n), ticks, arm_id)

    @contextmanager
    def _motion(self, name: str, ctx: NodeContext | None) -> Iterator[Motion]:
        try:
            # A node may call these methods directly, also after its run has stopped.
            with self._driver.motion(name, ctx or current_run()) as motion:
                yield motion
        finally:
            self._navigator.motion_ended()

    def _start_of(self, motion: Motion) -> Array:
        """The joints that a new path begins at. A real arm that is under way would leave them during planning."""
        if not self.simulated and self.arm.following():
            motion.brake()
        return self.arm.joints()

    def _state(self, arm_id: int = 0) -> ArmState:
        check_arm_id(arm_id)
        return state_of(self.arm)

    def _grip(
        self, motion: Motion, fraction: float, force_n: float, ticks: float, arm_id: int
    ) -> GripperResult:
        check_arm_id(arm_id)
        if ticks > paths.MAX_TICKS:
            raise Refused(f"settle_steps is {ticks:g}, which is over an hour.")
        motion.grip(fraction, force_n)
        motion.wait(ticks)
        motion.finish_gripping()
        return gripper_state(self.arm)

    def _planned(
        self, motion: Motion, touch: Touch, choose: "Callable[[Router], Route]"
    ) -> tuple[PathKind, Array]:
        """The kind of route that `choose` finds among the obstacles, and the timed path along it."""
        request = Request(self._start_of(motion), touch, motion.check)
        route = self._navigator.route(motion.tool, choose, request, motion.frame)
        self._navigator.pushing = route.waypoints if touch else None
        return route.kind, paths.through_joints(self.arm, route.waypoints)

    def _pass_through(
        self, motion: Motion, options: MotionOptions, touch: Touch, choose: "Callable[[Router], Route]"
    ) -> MotionResult:
        kind, path = self._planned(motion, touch, choose)
        tolerance_rad = options.tolerance or _TOLERANCE_RAD

        def shortfall(joints: Array) -> str | None:
            off_rad = np.abs(joints - path[-1]).max()
            return None if off_rad <= tolerance_rad else f"a joint is {off_rad:.3g} rad from it"

        motion.reach(path, options, shortfall)
        return {**self._state(), "path": kind}

    def _short_of_pose(self, target: Array, options: MotionOptions) -> Callable[[Array], str | None]:
        tolerance_m = options.tolerance or _TOLERANCE_M

        def shortfall(joints: Array) -> str | None:
            off_m, off_rad = paths.pose_distance(self.arm.kinematics.fingertip(joints), target)
            if off_m <= tolerance_m and off_rad <= tolerance_m * _RAD_PER_M:
                return None
            return f"the fingertips are {off_m * 1000:.1f} mm and {off_rad:.3f} rad from it"

        return shortfall
