"""A joint controller for robosuite's Panda, whose stock one reaches only 0.18 rad/s."""

from __future__ import annotations

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_libero.panda import FINGER_JOINTS, JOINTS, TRAVEL_M
from gap_robot_connector.arm import Array
from gap_robot_connector.sim.physics.servos import impedance, inertia_of
from gap_robot_connector.sim.physics.simulation import Command

_FREQUENCY_RAD_S = 30.0
_FINGER_FRICTION_M = 0.001
"""How far short of its target friction stops a finger."""


class JointController:
    """Computed torque along a cubic. MuJoCo keeps each torque and finger within its actuator's range."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, site: int, step_s: float) -> None:
        self._model, self._data, self._site, self._step_s = model, data, site, step_s
        count = len(JOINTS)
        # The arm comes first in every scene, so these are views of the live state.
        assert [model.joint(name).id for name in (*JOINTS, *FINGER_JOINTS)] == list(range(count + 2))
        self._dofs = np.arange(count)
        self._joints, self._speeds, self._bias = data.qpos[:count], data.qvel[:count], data.qfrc_bias[:count]
        self._torques, self._finger_targets = data.ctrl[:count], data.ctrl[count : count + 2]
        self._drag = data.qfrc_passive[:count]
        self._fingers = data.qpos[count : count + 2]
        self._finger_n_m = model.actuator_gainprm[count, 0]
        self._cubic = _hermite_basis(round(step_s / model.opt.timestep), step_s)
        self.reached: Array = np.zeros((2, count))
        """The path's positions and speeds at the end of the latest step."""

    def set_goal(self, command: Command) -> None:
        model, data, dofs = self._model, self._data, self._dofs
        start, end, after = command.start, command.end, command.after
        speed = self.reached[1] * np.array_equal(self.reached[0], start)
        self.reached = np.array(
            [end, np.zeros_like(end) if after is None else (after - start) / 2 / self._step_s]
        )
        targets, speeds, accelerations = self._cubic @ np.array([start, speed, *self.reached])
        inertia = inertia_of(model, data, dofs)
        if command.stiffness is None:
            springs, dampers = _FREQUENCY_RAD_S**2 * inertia, 2 * _FREQUENCY_RAD_S * inertia
        else:
            springs, dampers = impedance(model, data, dofs, self._site, command.stiffness)
        self._springs, self._dampers = springs, dampers
        self._wanted = iter(accelerations @ inertia + targets @ springs.T + speeds @ dampers.T)
        self._finger_targets[:] = self._finger_target(command) * np.array([1, -1])

    def run_controller(self, action: object, policy_step: bool) -> None:
        """robosuite calls it before each physics step."""
        held_back = self._springs.dot(self._joints) + self._dampers.dot(self._speeds)
        np.add(next(self._wanted) - held_back - self._drag, self._bias, out=self._torques)

    def _finger_target(self, command: Command) -> float:
        """A finger is a spring, so it presses harder the further it is from its target."""
        target_m, now_m = command.opening * TRAVEL_M, float(np.abs(self._fingers).mean())
        if command.grip_force_n:
            return max(target_m, now_m - command.grip_force_n / self._finger_n_m)
        return target_m + min(max(target_m - now_m, -_FINGER_FRICTION_M), _FINGER_FRICTION_M)


def _hermite_basis(count: int, duration_s: float) -> Array:
    """From a cubic's first position and speed and its last, to its position, speed and acceleration at even times."""
    basis = np.array([[1, 0, -3, 2], [0, 1, -2, 1], [0, 0, 3, -2], [0, 0, -1, 1]]).T * [
        1,
        duration_s,
        1,
        duration_s,
    ]
    poly, times = np.polynomial.polynomial, np.arange(count) / count
    return np.array([poly.polyval(times, poly.polyder(basis, order, 1 / duration_s)).T for order in range(3)])
