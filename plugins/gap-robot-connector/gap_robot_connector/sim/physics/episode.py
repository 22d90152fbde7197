"""A described scene as it runs: its servos, and the mistakes that fail its task for good."""

from __future__ import annotations

from typing import Any

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.sim.cameras.rays import CameraMaker
from gap_robot_connector.sim.model.assembly import Assembly
from gap_robot_connector.sim.model.gripper import GripperServo
from gap_robot_connector.sim.physics.servos import Servos
from gap_robot_connector.sim.physics.simulation import Command, Simulation

_DISTURBED_M, _DISTURBED_RAD = 0.003, 0.05
_OPEN = 0.5


class Episode(Simulation):
    def __init__(self, assembly: Assembly, seed: int, make_camera: CameraMaker) -> None:
        self.table_contacts = 0
        """The physics steps in which the arm touched the table."""

        description, prefix = assembly.description, assembly.prefix
        model, self.task = assembly.scene(seed)
        task, joints = self.task, [prefix + name for name in assembly.joints]
        cameras = [make_camera(model, each) for each in description.cameras]
        super().__init__(
            description,
            model,
            mujoco.MjData(model),
            seed,
            joints,
            prefix + assembly.base,
            cameras,
            prefix=prefix,
        )
        self._touching_table = self.data.sensor("touching_table").data if task and task.table else [0]
        self._servos = Servos(model, joints, self.site)
        gripper = description.gripper
        self.gripper = GripperServo(model, prefix + gripper.actuator, gripper, assembly.stroke)
        self._gripper_address = model.joint(prefix + description.gripper.joint).qposadr[0]

        self.data.qpos = assembly.start_of(model, prefix)
        self._settle(np.array(description.home))
        self.history.restore([])
        to_leave = task.to_leave if task else ()
        self._left_at = {name: self.data.body(name).xpos.copy() for name in to_leave}
        self._left_facing = {name: self.data.body(name).xquat.copy() for name in to_leave}
        self.disturbed: set[str] = set()

    def advance(self, command: Command) -> None:
        with self.lock:
            self._step(command)
            self.ticks += 1
            for name, position in self._left_at.items():
                body = self.data.body(name)
                turned = abs(body.xquat @ self._left_facing[name]) < np.cos(_DISTURBED_RAD / 2)
                if turned or np.linalg.norm(body.xpos - position) > _DISTURBED_M:
                    self.disturbed.add(name)

    def save(self) -> dict[str, Any]:
        with self.lock:
            return {
                **super().save(),
                "speeds": self._servos.speeds.tolist(),
                "integrals": self._servos.integrals.tolist(),
                "grip": [self.gripper.force_range.tolist(), self.gripper.limited],
                "table_contacts": self.table_contacts,
                "disturbed": sorted(self.disturbed),
            }

    def restore(self, saved: dict[str, Any]) -> None:
        self.check_scene(saved)
        with self.lock:
            self.gripper.force_range[:], self.gripper.limited = saved["grip"]
            super().restore(saved)
            self._servos.integrals = np.array(saved["integrals"])
            self._servos.speeds = np.array(saved["speeds"])
            self.table_contacts, self.disturbed = saved["table_contacts"], set(saved["disturbed"])

    def gripper_fraction(self, qpos: Array) -> float:
        return self.description.gripper.fraction(qpos[self._gripper_address])

    def _settle(self, home: Array) -> None:
        """Open the gripper, and let the objects come to rest."""
        for _ in range(int(self.description.gripper.stroke_s / TICK_S)):
            self._step(Command(home, home, 1))
        if self.gripper_fraction(self.data.qpos) < _OPEN:
            raise Refused(
                f"Told to open, the gripper's joint is at {self.data.qpos[self._gripper_address]:.3g}. Give "
                "gripper.controls and gripper.positions as [closed, open], and a stroke_s that is long enough."
            )

    def _step(self, command: Command) -> None:
        data, controls, servos = self.data, self.data.ctrl, self._servos
        fraction = self.gripper_fraction(data.qpos)
        controls[self.gripper.id] = self.gripper.control(command.opening, command.grip_force_n, fraction)
        for target in servos.controls(data, command.start, command.end, command.stiffness):
            controls[servos.actuators] = target
            self.step_physics()
            if self._touching_table[0]:
                self.table_contacts += 1
        self.finish_step()
