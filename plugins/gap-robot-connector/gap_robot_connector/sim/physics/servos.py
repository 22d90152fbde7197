"""Driving the arm's position actuators along a path, stiffly or as a spring at the fingertips."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_robot_connector.arm import TICK_S, Array
from gap_robot_connector.sim.model.assembly import SUBSTEPS, servo_of

_PARTS = np.arange(1, SUBSTEPS + 1)[:, None] / SUBSTEPS
_POSTURE_NM_RAD = 100.0
"""The stiffness of a compliant arm in the motions that leave its fingertips still."""
_MAX_FREQUENCY_RAD_S = 0.2 * SUBSTEPS / TICK_S
"""A stiffer spring would be unstable, as it is computed once for each physics step."""
_SLIDING_RAD_S = 0.01
_SOFT_NM_RAD = 400.0
"""A servo softer than this sags by millimetres under a light object, so it gets an integral term."""
_INTEGRAL_PER_S, _MAX_INTEGRAL_NM, _DEADBAND_RAD = 3.0, 2.5, 0.001


class Servos:
    def __init__(self, model: mujoco.MjModel, joints: Sequence[str], fingertip_site: int) -> None:
        self.speeds = np.zeros(len(joints))
        """Those of the path in the latest tick."""
        self.integrals = np.zeros(len(joints))
        """In Nm."""
        self._model, self._site = model, fingertip_site
        ids = [model.joint(name).id for name in joints]
        self.actuators = np.array([servo_of(model, name) for name in joints])
        self._addresses, self._dofs = model.jnt_qposadr[ids], model.jnt_dofadr[ids]
        self._gain, self._damping = -model.actuator_biasprm[self.actuators, 1:3].T
        model.actuator_ctrllimited[self.actuators] = False  # Aiming ahead may pass the end of a range.

    def controls(
        self, data: mujoco.MjData, start: Array, end: Array, stiffness: Array | None
    ) -> Iterator[Array]:
        """The controls for each physics step of a tick, in which the path goes from `start` to `end`."""
        targets, speeds = start + _PARTS * (end - start), (end - start) / TICK_S
        # Fed forward, so that the servos neither trail their path nor overshoot its end.
        torques = inertia_of(self._model, data, self._dofs) @ (speeds - self.speeds) / TICK_S
        torques += self._drag(speeds)
        self.speeds = speeds
        if stiffness is None:
            self._integrate(start - data.qpos[self._addresses])
            yield from targets + (torques + self.integrals + self._damping * speeds) / self._gain
            return
        springs, dampers = impedance(self._model, data, self._dofs, self._site, stiffness)
        for target in targets:
            joints, joint_speeds = data.qpos[self._addresses], data.qvel[self._dofs]
            wanted = torques + springs @ (target - joints) + dampers @ (speeds - joint_speeds)
            yield joints + (wanted + self._damping * joint_speeds) / self._gain

    def _integrate(self, errors: Array) -> None:
        errors = (errors - errors.clip(-_DEADBAND_RAD, _DEADBAND_RAD)) * (self._gain < _SOFT_NM_RAD)
        grown = self.integrals + _INTEGRAL_PER_S * TICK_S * self._gain * errors
        self.integrals = grown.clip(-_MAX_INTEGRAL_NM, _MAX_INTEGRAL_NM)

    def _drag(self, speeds: Array) -> Array:
        """The torques that overcome the joints' own damping and friction."""
        model, dofs = self._model, self._dofs
        drag: Array = model.dof_damping[dofs] * speeds
        drag += model.dof_frictionloss[dofs] * np.tanh(speeds / _SLIDING_RAD_S)
        return drag


def inertia_of(model: mujoco.MjModel, data: mujoco.MjData, dofs: NDArray[np.intp]) -> Array:
    """The part of the mass matrix that belongs to these joints."""
    whole = np.empty((model.nv, model.nv))
    mujoco.mj_fullM(model, data, whole)
    return whole[dofs[:, None], dofs]


def impedance(
    model: mujoco.MjModel, data: mujoco.MjData, dofs: NDArray[np.intp], site: int, stiffness: Array
) -> tuple[Array, Array]:
    """The joints' stiffness that gives the fingertips theirs, and the damping that is critical for it."""
    from scipy.linalg import eigh  # type: ignore[import-untyped]

    jacobian, inertia = np.empty((6, model.nv)), inertia_of(model, data, dofs)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], site)
    jacobian = jacobian[:, dofs]
    null_space = np.eye(len(dofs)) - np.linalg.pinv(jacobian, 0.01) @ jacobian
    springs = jacobian.T @ stiffness @ jacobian + _POSTURE_NM_RAD * null_space
    squares, modes = eigh(springs, inertia)
    frequencies, momenta = np.sqrt(squares.clip(0, _MAX_FREQUENCY_RAD_S**2)), inertia @ modes
    return momenta * frequencies**2 @ momenta.T, 2 * momenta * frequencies @ momenta.T
