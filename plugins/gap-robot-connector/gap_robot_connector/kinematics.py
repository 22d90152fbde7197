"""An arm's geometry: where its hand is, and the joint positions that put it elsewhere."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import attrs
import mujoco  # type: ignore[import-untyped]

from gap_core.types import ArmState, matrix_to_pose
from gap_motion import ArmModel, Checker, Gripper, InverseKinematics, read_arm, read_chain
from gap_robot_connector import compile_time  # noqa: F401 - it must listen before any kernel compiles
from gap_robot_connector.arm import Array
from gap_robot_connector.sim.description import GripperDescription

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
        gripper: GripperDescription,
        base: str,
    ) -> None:
        """Along a line, an arm with joints to spare leans towards `posture`. `base` is its first body."""
        self.joint_names = tuple(joints)
        self._hand_offset_m, self._posture, self._fingers = hand_offset_m, posture, gripper.fingers
        self._chain = read_chain(model, joints, fingertip_site)
        self.joint_ranges = tuple(zip(self._chain.lower.tolist(), self._chain.upper.tolist(), strict=True))
        tolerance_rad = _SHORT_ARM_RAD if len(joints) < 6 else 1e-3
        self._inverse = InverseKinematics(self._chain, posture, tolerance_rad=tolerance_rad)
        stroke = Gripper(gripper.actuator, gripper.controls, gripper.joint, gripper.positions)
        self._read_arm = functools.partial(read_arm, model, joints, fingertip_site, stroke, base=base)
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        self.base_z = float(data.body(base).xpos[2])

    @functools.cached_property
    def spheres(self) -> ArmModel:
        """The arm as what it could hit with. Links that already meet in its posture do so by design."""
        model = self._read_arm()
        while hit := Checker(model).hit(self._posture):
            pairs = tuple(pair for pair in model.pairs if set(pair) != {hit.link, hit.other})
            model = attrs.evolve(model, pairs=pairs)
        # A link with several poses is a finger, which may touch what it grasps. So may a fixed jaw.
        jaws = set(self._fingers) - set(model.fingers)
        links = (
            attrs.evolve(each, poses=each.poses[[0, 0]]) if each.name in jaws else each
            for each in model.links
        )
        return attrs.evolve(model, links=tuple(links))

    @functools.cached_property
    def drawn_spheres(self) -> ArmModel:
        """The arm as cameras see it."""
        return self._read_arm(drawn=True)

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
