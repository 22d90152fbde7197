"""An arm's geometry: where its hand is, and the joint positions that put it elsewhere."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco  # type: ignore[import-untyped]

from gap_core.types import ArmState, matrix_to_pose
from gap_motion import InverseKinematics, read_chain
from gap_robot_connector.arm import Array

_SHORT_ARM_RAD = 0.02
"""How far from a target's rotation an arm of fewer than six joints may end, as it cannot take them all."""


class Kinematics:
    """Poses are 4 x 4 transforms of the fingertip site in the world. Any thread may call any method."""

    def __init__(
        self,
        model: mujoco.MjModel,
        joints: Sequence[str],
        fingertip_site: str,
        hand_offset_m: float,
        posture: Sequence[float],
    ) -> None:
        """Along a line, an arm with joints to spare leans towards `posture`."""
        self.joint_names = tuple(joints)
        self._hand_offset_m = hand_offset_m
        self._chain = read_chain(model, joints, fingertip_site)
        tolerance_rad = _SHORT_ARM_RAD if len(joints) < 6 else 1e-3
        self._inverse = InverseKinematics(self._chain, posture, tolerance_rad=tolerance_rad)

    def fingertips(self, path: Array) -> Array:
        """The pose for each row of joint positions."""
        return self._chain.fingertips(path)

    def fingertip(self, joints: Array) -> Array:
        pose: Array = self.fingertips(joints[None])[0]
        return pose

    def hand(self, joints: Array) -> Array:
        pose = self.fingertip(joints)
        pose[:3, 3] -= self._hand_offset_m * pose[:3, 2]
        return pose

    def arm_state(self, joints: Array, gripper_fraction: float) -> ArmState:
        return {
            "joint_state": {"positions": joints.tolist(), "names": list(self.joint_names)},
            "gripper_fraction": gripper_fraction,
            "ee_pose": matrix_to_pose(self.hand(joints)),
        }

    def solve(self, target: Array, start: Array) -> Array | None:
        """The joint positions nearest to `start` that reach `target`."""
        return self._inverse.solve(target, start)

    def solutions(self, target: Array, start: Array, count: int) -> Array:
        """Up to `count` rows of different joint positions that reach `target`, the nearest to `start` first."""
        return self._inverse.solutions(target, start, count=count)

    def line(self, target: Array, start: Array) -> Array | None:
        """Rows of joint positions, after `start`, that take the fingertips straight to `target`."""
        return self._inverse.line(target, start)
