"""An arm behind ros2_control, with its gripper and the cell's cameras, as an `Arm`."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing

import numpy as np

from gap_core.findings import suggest
from gap_core.types import Observation, Se3Pose
from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.real.cameras import Cameras
from gap_robot_connector.sim.model.assembly import Assembly
from gap_ros2.arm.cell import RosCell
from gap_ros2.arm.controllers import GripperController, TrajectoryController
from gap_ros2.arm.states import JointStates
from gap_ros2.names import absolute
from gap_ros2.node import SpinningNode
from gap_ros2.servers import Actions
from gap_ros2.subscribing import RosLink
from gap_ros2.waiting import Deadline

_MOVED_RAD = 0.02


class RosArm:
    caution = "Force: gap reads none on this arm, so only the arm's own protection stops a collision"

    def __init__(self, cell: RosCell, assembly: Assembly) -> None:
        self.label = f"the real arm behind {absolute(cell.trajectory_action)}"
        self.kinematics = assembly.kinematics()
        self.limits = cell.limits_within(self.kinematics.joint_ranges)
        self.home = np.array(cell.home)
        self._cell, self._stroke = cell, assembly.stroke
        self._opening_goal: float | None = None
        self._ticked_at = self._tick_stamp = 0.0
        with ExitStack() as stack:
            # Each has a thread of its own, so that decoding an image delays neither a state nor a cancellation.
            self._cameras = stack.enter_context(closing(Cameras(cell, absolute, RosLink)))
            link = stack.enter_context(closing(RosLink()))
            ros = stack.enter_context(closing(SpinningNode()))
            names, age_s = [cell.ros_name(each) for each in assembly.joints], cell.max_state_age_s
            self._joints = JointStates(link, cell.joint_states, names, age_s)
            finger = [cell.ros_name(cell.gripper.joint)]  # Grippers are often read only now and then.
            self._finger = JointStates(link, cell.gripper_states, finger, age_s, may_jump=True)
            actions, deadline = Actions(ros), Deadline(cell.connect_timeout_s)
            self._arm = TrajectoryController(actions, cell.trajectory_action, deadline, cell.answer_timeout_s)
            self._gripper = GripperController(actions, cell.gripper_action, deadline, cell.answer_timeout_s)
            ros.before_closing += [self.hold, self._arm.finish, self._gripper.finish]
            for states in self._joints, self._finger:
                states.read(wait_s=cell.connect_timeout_s)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def joints(self) -> Array:
        return self._joints.read()[1]

    def gripper_fraction(self) -> float:
        return self._cell.gripper.fraction(self._finger.read()[1][0])

    def finger_gap_m(self, fraction: float) -> float:
        return self._stroke.width_m(fraction)

    def command(self) -> tuple[Array, float]:
        opening = self.gripper_fraction() if self._opening_goal is None else self._opening_goal
        return self._arm.command(self.joints()), opening

    def observe(self) -> Observation:
        return self._cameras.observe(self, self._joints.read)

    def camera_poses(self) -> dict[str, Se3Pose]:
        return self._cameras.poses(self)

    def follow(self, path: Array) -> None:
        # The controller would cover the difference in one tick.
        if (moved_rad := np.abs(self._ready_at() - path[0]).max()) > _MOVED_RAD:
            raise Refused(
                f"The arm moved {moved_rad:.2f} rad while its path was planned. Is another node moving it?"
            )
        self._arm.follow(self._joints.names, path)

    def following(self) -> bool:
        return self._arm.busy()

    def lag(self) -> Array:
        return self._arm.lag(self.joints())

    def grip(self, fraction: float) -> None:
        self._ready_at()
        position = np.interp(fraction, (0, 1), self._cell.gripper.positions)
        self._gripper.move(position, self._cell.grip_effort)
        self._opening_goal = fraction

    def gripping(self) -> bool:
        return self._gripper.busy()

    def tick(self) -> None:
        """It lasts until there is a new joint state, or an arm whose states are slow would seem to be at rest."""
        time.sleep(max(self._ticked_at + TICK_S - time.monotonic(), 0))
        self._ticked_at = time.monotonic()
        self._tick_stamp = self._joints.read(other_than=self._tick_stamp)[0]

    def hold(self) -> None:
        self._arm.cancel()
        self._gripper.cancel()

    def _ready_at(self) -> Array:
        """The joints, unless there is a reason not to move."""
        if fault := self._arm.fault or self._gripper.fault:
            raise Refused(f"Nothing moves after a fault. {fault}")
        self._finger.read()
        return self.joints()


def assembled(cell: RosCell) -> Assembly:
    assembly = Assembly(cell.scene())
    known = [*assembly.joints, cell.gripper.joint]
    for name in cell.ros_names:
        if name not in known:
            raise Refused(
                f"ros_names has {name!r}, which is not one of the arm's joints. {suggest(name, known)}"
            )
    if len({cell.ros_name(each) for each in known}) < len(known):
        raise Refused("ros_names gives two joints the same name. Correct one.")
    return assembly
