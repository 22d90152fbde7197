"""What every running MuJoCo scene has, whatever drives its arm: physics, sensors and cameras."""

from __future__ import annotations

import abc
import threading
import zlib
from collections.abc import Sequence
from typing import Any

import attrs
import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_core.errors import BadInput
from gap_core.types import CameraFrame, Se3Pose
from gap_robot_connector.arm import TICK_S, Array, Refused
from gap_robot_connector.mapping.depth import DepthFrame
from gap_robot_connector.sim.cameras.rays import Camera, posed
from gap_robot_connector.sim.description import SceneDescription
from gap_robot_connector.sim.physics.contact_history import ContactHistory
from gap_robot_connector.sim.physics.sensors import ForceSensors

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
    after: Array | None = None
    """The joints' target at the end of the next tick, if the path goes on."""


class Simulation(abc.ABC):
    """Hold `lock` to read or change `data` while another thread may be moving the arm."""

    def __init__(
        self,
        description: SceneDescription,
        model: mujoco.MjModel,
        data: mujoco.MjData,
        seed: int,
        joints: Sequence[str],
        base: str,
        cameras: Sequence[Camera],
        *,
        prefix: str = "",
        step_s: float = TICK_S,
    ) -> None:
        """`prefix` begins the model's form of each name in `description`."""
        self.description, self.model, self.data, self.seed = description, model, data, seed
        self.prefix, self.step_s, self._cameras = prefix, step_s, cameras
        self.lock = threading.RLock()
        self.ticks = 0
        self.origin: Array = np.zeros(3)
        """Where in the model the world's frame is."""
        ids = [model.joint(name).id for name in joints]
        self.arm_base, self.addresses = model.body(base).id, model.jnt_qposadr[ids]
        self.site = model.site(prefix + description.fingertip_site).id
        self.sensors = ForceSensors(model, ids, self.site)
        self.history = ContactHistory(model)
        self._substep, self._substeps = 0, round(step_s / model.opt.timestep)
        self._before_last_step = np.empty(mujoco.mj_stateSize(model, _PHYSICS))
        self._scene_id = [zlib.crc32(model.names), len(self._before_last_step)]

    @abc.abstractmethod
    def advance(self, command: Command) -> None:
        """Let one control step pass, and count it in `ticks`."""

    @abc.abstractmethod
    def gripper_fraction(self, qpos: Array) -> float: ...

    def step_physics(self) -> None:
        """One of a control step's physics steps, with the controls already set."""
        model, data = self.model, self.data
        self._substep += 1
        if self._substep == self._substeps:
            mujoco.mj_getState(model, data, self._before_last_step, _PHYSICS)
        mujoco.mj_step(model, data)
        self.sensors.sample(data)
        self.history.record(data, (self.ticks + self._substep / self._substeps) * self.step_s)

    def finish_step(self) -> None:
        self._substep = 0
        # After these warnings MuJoCo silently resets the state and carries on.
        if self.data.warning.number[_DIVERGED].any():
            raise Refused("The physics diverged. Look for overlapping bodies, tiny masses or huge gains.")
        self.sensors.read(self.data)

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
                "forces": [self.sensors.wrench.tolist(), self.sensors.torques.tolist()],
                "history": self.history.rows(),
                "ticks": self.ticks,
            }

    def check_scene(self, saved: dict[str, Any]) -> None:
        if saved["scene"] != self._scene_id:
            raise BadInput("The recording is of another scene, or this one has other bodies or joints now.")

    def restore(self, saved: dict[str, Any]) -> None:
        """It repeats the last physics step: MuJoCo's contacts, poses and inertia are those from before a step."""
        with self.lock:
            self._before_last_step[:], self.ticks = saved["physics"], saved["ticks"]
            self.history.restore(saved["history"])
            mujoco.mj_resetData(self.model, self.data)
            mujoco.mj_setState(self.model, self.data, self._before_last_step, _PHYSICS)
            mujoco.mj_step(self.model, self.data)
            self.sensors.wrench, self.sensors.torques = map(np.array, saved["forces"])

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
