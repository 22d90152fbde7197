"""A Franka with its hand and the cell's cameras, as an `Arm`."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_core.types import Observation, Se3Pose
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.franka.arm_link import ArmLink
from gap_robot_connector.franka.cameras import zenoh_cameras
from gap_robot_connector.franka.cell import JOINT_NAMES, JOINT_RANGES, Cell
from gap_robot_connector.franka.faults import Faults
from gap_robot_connector.franka.hand_link import HandLink
from gap_robot_connector.kinematics import Kinematics
from gap_robot_connector.paths import distance_from, pose_distance
from gap_robot_connector.sim.description import PANDA

_MAX_MISMATCH_M, _MAX_MISMATCH_RAD = 0.005, 0.02


class FrankaArm:
    caution = "Fingers: they grip with 30 N or more, and may finish their stroke after a stop"

    def __init__(self, address: str, cell: Cell) -> None:
        self.label = f"the real Franka at {address}"
        self.limits = cell.limits
        self.home = None if cell.home is None else np.array(cell.home)
        self.kinematics = _kinematics(cell)
        self._cell = cell
        self._path = np.empty((0, 7))
        self._opening_goal: float | None = None
        with ExitStack() as stack:
            faults = Faults()
            self._cameras = stack.enter_context(closing(zenoh_cameras(cell)))
            self._link = ArmLink(address, cell, faults)
            stack.callback(self._link.close)
            self._check_end_effector()
            self._hand = stack.enter_context(closing(HandLink(address, cell, faults)))
            stack.callback(self.hold)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def joints(self) -> Array:
        return np.array(self._link.state().q)

    def gripper_fraction(self) -> float:
        return self._hand.fraction()

    def command(self) -> tuple[Array, float]:
        opening = self.gripper_fraction() if self._opening_goal is None else self._opening_goal
        return np.array(self._link.state().q_d), opening

    def wrench(self) -> Array:
        state = self._link.state()
        frame = state.O_T_EE.matrix @ state.EE_T_K.matrix
        # libfranka gives what the robot exerts, about the stiffness frame's origin and along its axes.
        force, torque = -np.reshape(state.K_F_ext_hat_K, (2, 3)) @ frame[:3, :3].T
        lever = frame[:3, 3] - state.O_T_EE.matrix[:3, 3]
        return np.concatenate([force, torque + np.cross(lever, force)])

    def external_torques(self) -> Array:
        state = self._link.state()
        # franky-sim gives its motors' whole torques here, which on a robot they never are.
        if np.array_equal(state.tau_ext_hat_filtered, state.tau_J):
            return np.zeros(len(state.q))
        return -np.array(state.tau_ext_hat_filtered)

    def finger_gap_m(self, fraction: float) -> float:
        return float(fraction * self._hand.max_width_m)

    def observe(self) -> Observation:
        return self._cameras.observe(self, lambda: (time.time(), self.joints()))

    def camera_poses(self) -> dict[str, Se3Pose]:
        return self._cameras.poses(self)

    def follow(self, path: Array) -> None:
        self._path = path
        self._link.follow(path)

    def follow_compliantly(self, path: Array, stiffness: Array) -> None:
        self._path = path
        self._link.follow_compliantly(self.kinematics.fingertips(path), stiffness)

    def following(self) -> bool:
        return self._link.moving()

    def lag(self) -> Array:
        # franky keeps the time, so there are two ways to be off: behind its command, or beside the path.
        state = self._link.state()
        lag: Array = np.maximum(np.abs(state.q - state.q_d), distance_from(self._path, state.q))
        return lag

    def grip(self, fraction: float) -> None:
        self._link.check_ready()  # An arm that has stopped itself must not drop what it holds.
        self._opening_goal = fraction
        self._hand.grip(fraction)

    def squeeze(self, force_n: float) -> None:
        self._link.check_ready()
        self._hand.grip(0, force_n)
        self._opening_goal = 0

    def gripping(self) -> bool:
        return self._hand.busy()

    def tick(self) -> None:
        self._link.tick()

    def hold(self) -> None:
        self._hand.stop()
        self._link.stop()

    def _check_end_effector(self) -> None:
        """The workspace bounds the model's fingertips, so they must be where the robot's are."""
        state = self._link.state()
        off_m, off_rad = pose_distance(self.kinematics.fingertip(state.q), state.O_T_EE.matrix)
        if not (off_m <= _MAX_MISMATCH_M and off_rad <= _MAX_MISMATCH_RAD):
            raise Refused(
                f"The robot has its end effector {off_m * 1000:.0f} mm and {off_rad:.2f} rad from a Franka Hand's "
                f"with a hand_offset_m of {self._cell.hand_offset_m:g}. Correct Desk's setting, or the cell file."
            )


def _kinematics(cell: Cell) -> Kinematics:
    spec = mujoco.MjSpec.from_file(PANDA.model)
    spec.site(PANDA.fingertip_site).pos = (0, 0, cell.hand_offset_m)
    for name, limits in zip(JOINT_NAMES, JOINT_RANGES, strict=True):
        spec.joint(name).range = limits
    return Kinematics(
        spec.compile(),
        JOINT_NAMES,
        PANDA.fingertip_site,
        cell.hand_offset_m,
        PANDA.home,
        PANDA.gripper,
        "link0",
    )
