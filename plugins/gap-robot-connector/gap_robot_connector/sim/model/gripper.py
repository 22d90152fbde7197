"""The simulated gripper: its stroke, as measured on the model, and its actuator."""

from __future__ import annotations

import copy
import itertools

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.sim.description import GripperDescription
from gap_robot_connector.sim.model.bodies import bodies_from, solid_geoms

_SAMPLES = 10
_NO_LIMIT = 1e9


@attrs.frozen(eq=False)
class Stroke:
    """Samples from closed to open, since a linkage moves its fingers unevenly."""

    fractions: Array
    widths_m: Array
    lengths: Array
    """The actuator's, in its own unit."""
    open_qpos: Array
    """The positions of the open hand's joints, which in any model follow those of the arm's."""

    @classmethod
    def measured(
        cls, model: mujoco.MjModel, gripper: GripperDescription, fingertip_site: str, last_joint: str
    ) -> Stroke:
        """Open and close the gripper with nothing in its way, not even its other finger."""
        model = copy.copy(model)
        model.opt.gravity = 0
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT.value
        data, (closed, opened) = mujoco.MjData(model), gripper.controls
        actuator, fingers = data.actuator(gripper.actuator), [data.body(name) for name in gripper.fingers]
        steps = int(np.ceil(gripper.stroke_s / model.opt.timestep / _SAMPLES))
        states = []
        for control in [opened] * _SAMPLES + [*np.linspace(opened, closed, _SAMPLES)] + [closed] * _SAMPLES:
            actuator.ctrl = control
            mujoco.mj_step(model, data, steps)
            states.append(data.qpos.copy())
        # Each finger carries a mark, and the two meet between the fingertips when they are closed.
        tips = data.site(fingertip_site).xpos
        marks = [(tips - each.xpos) @ each.xmat.reshape(3, 3) for each in fingers]
        closed_m = _gap_m(model, data, *(each.id for each in fingers))
        rows: list[tuple[float, ...]] = []
        for qpos in reversed(states[_SAMPLES - 1 :]):
            data.qpos = qpos
            mujoco.mj_fwdPosition(model, data)
            one, other = (
                each.xpos + each.xmat.reshape(3, 3) @ mark for each, mark in zip(fingers, marks, strict=True)
            )
            fraction = gripper.fraction(data.joint(gripper.joint).qpos[0])
            if not rows or fraction > rows[-1][0] + 0.001:
                rows.append((fraction, closed_m + np.linalg.norm(one - other), actuator.length[0]))
        last = model.joint(last_joint)
        after_hand = np.count_nonzero(model.jnt_bodyid <= bodies_from(model, last.bodyid[0])[-1])
        of_hand = slice(last.qposadr[0] + 1, [*model.jnt_qposadr, model.nq][after_hand])
        fractions, widths_m, lengths = np.array(rows).T
        return cls(fractions, widths_m, lengths, qpos[of_hand])

    def width_m(self, fraction: float) -> float:
        return float(np.interp(fraction, self.fractions, self.widths_m))

    def leverage(self, fraction: float) -> float:
        """The actuator's force for each newton with which a finger presses, by virtual work."""
        return float(np.interp(fraction, self.fractions, np.abs(np.gradient(self.widths_m, self.lengths))))


class GripperServo:
    def __init__(
        self, model: mujoco.MjModel, actuator: str, gripper: GripperDescription, stroke: Stroke
    ) -> None:
        self._stroke = stroke
        self._actuator = servo = model.actuator(actuator)
        self._controls = (
            np.clip(gripper.controls, *servo.ctrlrange) if servo.ctrllimited[0] else gripper.controls
        )
        self._own_range = (
            servo.forcerange.copy() if servo.forcelimited[0] else np.array([-_NO_LIMIT, _NO_LIMIT])
        )
        servo.ctrllimited, servo.forcelimited, servo.forcerange = False, True, self._own_range
        self.id = servo.id
        self.force_range = servo.forcerange
        """A view of the model's, which changes with the grip."""
        self.limited = False
        """Whether that range is a grip's, and not the actuator's own."""

    def check_force(self, force_n: float) -> None:
        if len(self._stroke.fractions) < 2:
            raise Refused("The gripper does not close. Correct gripper.controls in the scene file.")
        most_n = np.abs(self._own_range).max() / self._stroke.leverage(0.5)
        if force_n > 1.01 * most_n:
            raise Refused(
                f"force_n is {force_n:g}, and this gripper's actuator gives at most {most_n:.0f} N."
            )

    def control(self, opening: float, force_n: float, fraction: float) -> float:
        """The control for an `opening`. With a force, the fingers, now at `fraction`, press with just that."""
        closed, opened = self._controls
        if self.limited:
            self.force_range[:] = self._own_range
        self.limited = bool(force_n)
        if force_n:
            most = force_n * self._stroke.leverage(fraction)
            self.force_range[:] = self._own_range.clip(-most, most)
            if not opening:  # Past closed, so that a thin object gets the whole force too.
                closed += np.sign(closed - opened) * most / abs(self._actuator.gainprm[0])
        return float(closed + opening * (opened - closed))


def _gap_m(model: mujoco.MjModel, data: mujoco.MjData, *fingers: int) -> float:
    first, second = (set(bodies_from(model, each)) for each in sorted(fingers))
    geoms = solid_geoms(model, first - second), solid_geoms(model, second)  # A fixed jaw carries the other.
    gaps_m = (mujoco.mj_geomDistance(model, data, *pair, 1, None) for pair in itertools.product(*geoms))
    return max(float(min(gaps_m, default=0)), 0)
