"""Forward and inverse kinematics of an arm's MuJoCo model, through mink."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import mink
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_core.types import ArmState, matrix_to_pose
from gap_robot_connector.arm import Array

_CLOSE_M, _CLOSE_RAD = 1e-4, 1e-3
_KNOT_M, _KNOT_RAD = 0.025, 0.15
"""The spacing of solutions along a line. Between them the fingertips stray by about 0.2 mm."""
_JUMP_RAD = 0.6
"""A joint that turns more than this between two of them is passing a singularity."""
_ITERATIONS = 80
_RESTARTS = 8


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
        """Where several solutions reach a pose, those nearer to `posture` are preferred."""
        self.joint_names = tuple(joints)
        self._model = model
        self._addresses = np.array([model.joint(name).qposadr[0] for name in joints])
        self._site = model.site(fingertip_site).id
        self._hand_offset_m = hand_offset_m
        self._posture = np.array(posture)
        self._lock = threading.Lock()
        self._configuration = mink.Configuration(model)
        self._limits = [mink.ConfigurationLimit(model)]
        self._reach = mink.FrameTask(fingertip_site, "site", 1.0, 0.3, lm_damping=0.5)
        self._relax = mink.PostureTask(model, cost=0.01, gain=0.05)
        self._relax.set_target(self._qpos(self._posture))

    def fingertips(self, path: Array) -> Array:
        """The pose for each row of joint positions."""
        poses = np.tile(np.eye(4), (len(path), 1, 1))
        with self._lock:
            data = self._configuration.data
            for pose, joints in zip(poses, path, strict=True):
                data.qpos[self._addresses] = joints
                mujoco.mj_kinematics(self._model, data)
                pose[:3, :3] = data.site_xmat[self._site].reshape(3, 3)
                pose[:3, 3] = data.site_xpos[self._site]
        return poses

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
        """Joint positions that reach `target`, near `start` if it can be done from there."""
        spread = np.random.default_rng(0).uniform(-2, 2, (_RESTARTS, len(start)))
        goal = mink.SE3.from_matrix(target)
        solutions = (self._descend(goal, guess) for guess in (start, self._posture, *self._posture + spread))
        return next((joints for joints in solutions if joints is not None), None)

    def line(self, target: Array, start: Array) -> Array | None:
        """Rows of joint positions, after `start`, that take the fingertips straight to `target`."""
        here = self.fingertip(start)
        shift = target[:3, 3] - here[:3, 3]
        facing = mink.SO3.from_matrix(here[:3, :3])
        turn = mink.SO3.from_matrix(here[:3, :3].T @ target[:3, :3]).log()
        count = int(max(np.linalg.norm(shift) / _KNOT_M, np.linalg.norm(turn) / _KNOT_RAD)) + 1
        rows = [start]
        for part in np.arange(1, count + 1) / count:
            rotation = facing @ mink.SO3.exp(part * turn)
            goal = mink.SE3.from_rotation_and_translation(rotation, here[:3, 3] + part * shift)
            joints = self._descend(goal, rows[-1])
            if joints is None or np.abs(joints - rows[-1]).max() > _JUMP_RAD:
                return None
            rows.append(joints)
        return np.array(rows[1:])

    def _descend(self, goal: mink.SE3, guess: Array) -> Array | None:
        with self._lock:
            configuration = self._configuration
            configuration.update(self._qpos(guess))
            self._reach.set_target(goal)
            for _ in range(_ITERATIONS):
                error = self._reach.compute_error(configuration)
                if np.linalg.norm(error[:3]) < _CLOSE_M and np.linalg.norm(error[3:]) < _CLOSE_RAD:
                    joints: Array = configuration.q[self._addresses]
                    return joints
                tasks = (self._reach, self._relax)
                try:
                    step = mink.solve_ik(configuration, tasks, 1.0, "daqp", damping=1e-5, limits=self._limits)
                except mink.NoSolutionFound:
                    break
                configuration.integrate_inplace(step, 1.0)
        return None

    def _qpos(self, joints: Array) -> Array:
        limited = self._model.jnt_limited.astype(bool)
        addresses = self._model.jnt_qposadr[limited]
        qpos: Array = self._model.qpos0.copy()
        qpos[self._addresses] = joints
        qpos[addresses] = qpos[addresses].clip(*self._model.jnt_range[limited].T)
        return qpos
