"""One running scene: its physics, its cameras, and the mistakes that fail its task for good."""

from __future__ import annotations

import threading
import zlib
from typing import Any

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_core.errors import BadInput
from gap_core.types import CameraFrame, Se3Pose
from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.avoidance.views import DepthFrame
from gap_robot_connector.sim.assembly import SUBSTEPS, Assembly
from gap_robot_connector.sim.camera import CameraMaker, posed
from gap_robot_connector.sim.gripper import GripperServo
from gap_robot_connector.sim.history import ContactHistory
from gap_robot_connector.sim.sensors import ForceSensors
from gap_robot_connector.sim.servos import Servos

_DISTURBED_M, _DISTURBED_RAD = 0.003, 0.05
_OPEN = 0.5
_PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION.value
"""All that a step depends on, the controls and the solver's warm start included."""
_DIVERGED = [getattr(mujoco.mjtWarning, f"mjWARN_BAD{what}").value for what in ("QPOS", "QVEL", "QACC")]


@attrs.frozen(eq=False)
class Command:
    """What the arm is to do in one control tick."""

    start: Array
    end: Array
    """The joints' target goes from one to the other."""
    opening: float
    grip_force_n: float = 0
    """Zero leaves the force to the model's actuator."""
    stiffness: Array | None = None
    """That of the fingertips, if the arm is compliant."""


class Episode:
    """Hold `lock` to read or change `data` while another thread may be moving the arm."""

    def __init__(self, assembly: Assembly, seed: int, make_camera: CameraMaker) -> None:
        self.seed = seed
        self.lock = threading.RLock()
        self.ticks = 0
        self.table_contacts = 0
        """The physics steps in which the arm touched the table."""

        self.description = description = assembly.description
        self.prefix = prefix = assembly.prefix
        self.model, self.task = model, task = assembly.scene(seed)
        self.data = mujoco.MjData(model)
        self._before_last_step = np.empty(mujoco.mj_stateSize(model, _PHYSICS))
        self._scene_id = [zlib.crc32(model.names), len(self._before_last_step)]
        self._cameras = [make_camera(model, each) for each in description.cameras]
        self._touching_table = self.data.sensor("touching_table").data if task and task.table else [0]

        joints = [model.joint(prefix + name).id for name in assembly.joints]
        self.arm_base = model.body(prefix + assembly.base).id
        self.addresses = model.jnt_qposadr[joints]
        site = model.site(prefix + description.fingertip_site).id
        self._servos = Servos(model, [prefix + name for name in assembly.joints], site)
        gripper = description.gripper
        self.gripper = GripperServo(model, prefix + gripper.actuator, gripper, assembly.stroke)
        self._gripper_address = model.joint(prefix + description.gripper.joint).qposadr[0]
        self.sensors = ForceSensors(model, joints, site)
        self.history = ContactHistory(model)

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

    def snapshot(self) -> tuple[int, Array]:
        """The tick, and a copy of every joint's position."""
        with self.lock:
            return self.ticks, self.data.qpos.copy()

    def save(self) -> dict[str, Any]:
        with self.lock:
            return {
                "seed": self.seed,
                "scene": self._scene_id,
                "physics": self._before_last_step.copy(),
                "speeds": self._servos.speeds.tolist(),
                "integrals": self._servos.integrals.tolist(),
                "grip": [self.gripper.force_range.tolist(), self.gripper.limited],
                "forces": [self.sensors.wrench.tolist(), self.sensors.torques.tolist()],
                "history": self.history.rows(),
                "ticks": self.ticks,
                "table_contacts": self.table_contacts,
                "disturbed": sorted(self.disturbed),
            }

    def restore(self, saved: dict[str, Any]) -> None:
        """It repeats the last physics step: MuJoCo's contacts, poses and inertia are those from before a step."""
        if saved["scene"] != self._scene_id:
            raise BadInput("The recording is of another scene, or this one has other bodies or joints now.")
        with self.lock:
            self._before_last_step[:] = saved["physics"]
            self.gripper.force_range[:], self.gripper.limited = saved["grip"]
            self.history.restore(saved["history"])
            mujoco.mj_resetData(self.model, self.data)
            mujoco.mj_setState(self.model, self.data, self._before_last_step, _PHYSICS)
            mujoco.mj_step(self.model, self.data)
            self.sensors.wrench, self.sensors.torques = map(np.array, saved["forces"])
            self._servos.integrals = np.array(saved["integrals"])
            self._servos.speeds, self.ticks = np.array(saved["speeds"]), saved["ticks"]
            self.table_contacts, self.disturbed = saved["table_contacts"], set(saved["disturbed"])

    def gripper_fraction(self, qpos: Array) -> float:
        return self.description.gripper.fraction(qpos[self._gripper_address])

    def frames(self, tick: int, qpos: Array) -> list[CameraFrame]:
        # The noise depends only on the seed and the tick, so one observation never changes another.
        data, rng = posed(self.model, qpos), np.random.default_rng([self.seed, tick, 1])
        return [camera.frame(data, rng) for camera in self._cameras]

    def depth_frames(self, tick: int, qpos: Array) -> list[DepthFrame]:
        data, rng = posed(self.model, qpos), np.random.default_rng([self.seed, tick, 2])
        return [camera.depth_frame(data, rng) for camera in self._cameras]

    def camera_poses(self) -> dict[str, Se3Pose]:
        data = posed(self.model, self.snapshot()[1])
        return {camera.name: camera.pose(data) for camera in self._cameras}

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
        model, data, controls, servos = self.model, self.data, self.data.ctrl, self._servos
        fraction = self.gripper_fraction(data.qpos)
        controls[self.gripper.id] = self.gripper.control(command.opening, command.grip_force_n, fraction)
        for number, target in enumerate(
            servos.controls(data, command.start, command.end, command.stiffness), 1
        ):
            controls[servos.actuators] = target
            if number == SUBSTEPS:
                mujoco.mj_getState(model, data, self._before_last_step, _PHYSICS)
            mujoco.mj_step(model, data)
            self.sensors.sample(data)
            self.history.record(data, (self.ticks + number / SUBSTEPS) * TICK_S)
            if self._touching_table[0]:
                self.table_contacts += 1
        # After these warnings MuJoCo silently resets the state and carries on.
        if data.warning.number[_DIVERGED].any():
            raise Refused("The physics diverged. Look for overlapping bodies, tiny masses or huge gains.")
        self.sensors.read(data)
