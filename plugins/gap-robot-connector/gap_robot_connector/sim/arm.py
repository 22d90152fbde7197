"""An arm in MuJoCo, as an `Arm`. Simulated time passes only in `tick`."""

from __future__ import annotations

import abc
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from gap_core.types import Observation, Se3Pose
from gap_robot_connector.arm import Array
from gap_robot_connector.kinematics import Kinematics
from gap_robot_connector.limits import Limits
from gap_robot_connector.mapping.depth import Look
from gap_robot_connector.paths import resampled
from gap_robot_connector.sim.cameras.rays import CameraMaker
from gap_robot_connector.sim.description import SceneDescription
from gap_robot_connector.sim.model.assembly import Assembly
from gap_robot_connector.sim.physics.episode import Episode
from gap_robot_connector.sim.physics.simulation import Command, Simulation
from gap_robot_connector.sim.recording.demonstration import Demonstration
from gap_robot_connector.sim.recording.video import VideoRecorder
from gap_robot_connector.sim.world import touching_arm

_Episode = TypeVar("_Episode", bound=Simulation)


class SimulatedArm(abc.ABC, Generic[_Episode]):
    def __init__(self, description: SceneDescription, kinematics: Kinematics, seed: int) -> None:
        self.description, self.kinematics = description, kinematics
        self.home = np.array(description.home)
        self.recorders: list[VideoRecorder | Demonstration] = []
        self.on_reset: Callable[[], None] = lambda: None
        self.limits = Limits(
            kinematics.joint_ranges,
            description.workspace,
            joint_speed_rad_s=description.joint_speed_rad_s,
            tip_speed_m_s=description.tip_speed_m_s,
            max_force_n=description.max_force_n,
        )
        # Re-entrant, as a signal handler may call `hold` in the middle of a tick.
        self._lock = threading.RLock()
        self.reset(seed)

    @abc.abstractmethod
    def new_episode(self, seed: int) -> _Episode: ...

    @abc.abstractmethod
    def finger_gap_m(self, fraction: float) -> float: ...

    @abc.abstractmethod
    def check_grip_force(self, force_n: float) -> None: ...

    def reset(self, seed: int) -> None:
        episode = self.new_episode(seed)
        with self._lock:
            self.episode: _Episode = episode
            self.commanded = self.home
            """The joint positions that the servos are holding to."""
            self._path: deque[Array] = deque()
            self._opening = self._opening_goal = 1.0
            self._grip_force_n = 0.0
            self._stiffness: Array | None = None
        self.on_reset()

    def save(self) -> dict[str, Any]:
        """All that changes later motion. Whatever is added to the arm's state belongs here too."""
        episode = self.episode.save()
        with self._lock:
            return {
                "episode": episode,
                "commanded": self.commanded.tolist(),
                "path": np.array(self._path),
                "opening": [float(self._opening), float(self._opening_goal)],
                "grip_force_n": self._grip_force_n,
            }

    def restore(self, saved: dict[str, Any]) -> None:
        if saved["episode"]["seed"] != self.episode.seed:
            self.reset(saved["episode"]["seed"])
        self.episode.restore(saved["episode"])
        with self._lock:
            self.commanded, self._path = np.array(saved["commanded"]), deque(saved["path"])
            self._opening, self._opening_goal = saved["opening"]
            # A compliant motion belongs to the tool call that waits for it, which a snapshot does not hold.
            self._grip_force_n, self._stiffness = saved["grip_force_n"], None

    def joints(self) -> Array:
        episode = self.episode
        joints: Array = episode.snapshot()[1][episode.addresses]
        return joints

    def gripper_fraction(self) -> float:
        episode = self.episode
        return episode.gripper_fraction(episode.snapshot()[1])

    def command(self) -> tuple[Array, float]:
        return self.commanded, self._opening_goal

    def wrench(self) -> Array:
        return self.episode.sensors.wrench

    def external_torques(self) -> Array:
        return self.episode.sensors.torques

    def observe(self) -> Observation:
        episode = self.episode
        tick, qpos = episode.snapshot()
        state = self.kinematics.arm_state(qpos[episode.addresses], episode.gripper_fraction(qpos))
        return {"cameras": episode.frames(tick, qpos), "arms": [state]}

    def look(self) -> Look:
        episode = self.episode
        tick, qpos = episode.snapshot()
        return Look(episode.depth_frames(tick, qpos), qpos[episode.addresses], episode.gripper_fraction(qpos))

    def camera_poses(self) -> dict[str, Se3Pose]:
        return self.episode.camera_poses()

    def follow(self, path: Array) -> None:
        with self._lock:
            self._path, self._stiffness = self._steps_of(path), None

    def follow_compliantly(self, path: Array, stiffness: Array) -> None:
        with self._lock:
            self._path, self._stiffness = self._steps_of(path), stiffness

    def _steps_of(self, path: Array) -> deque[Array]:
        return deque(resampled(path, self.episode.step_s))

    def following(self) -> bool:
        return bool(self._path)

    def lag(self) -> Array:
        lag: Array = np.abs(self.commanded - self.joints())
        return lag

    def gripping(self) -> bool:
        """Fingers that are still closing to a width would seem to hold something."""
        return 0 < self._opening_goal < self._opening

    def gripper_is_ramping(self) -> bool:
        return abs(self._opening - self._opening_goal) > 1e-9

    def grip(self, fraction: float) -> None:
        with self._lock:
            self._opening_goal, self._grip_force_n = fraction, 0.0

    def squeeze(self, force_n: float) -> None:
        self.check_grip_force(force_n)
        with self._lock:
            self._opening_goal, self._grip_force_n = 0.0, force_n

    def touching(self) -> list[str]:
        return touching_arm(self.episode)

    def tick(self) -> None:
        with self._lock:
            start, path = self.commanded, self._path
            self.commanded = end = path.popleft() if path else start
            stride = self.episode.step_s / self.description.gripper.stroke_s
            self._opening += min(max(self._opening_goal - self._opening, -stride), stride)
            force_n = self._grip_force_n or self.description.gripper.force_n
            command = Command(start, end, self._opening, force_n, self._stiffness, path[0] if path else None)
        self.episode.advance(command)
        self.record()

    def record(self) -> None:
        for recorder in self.recorders:
            recorder.capture(self.episode)

    def hold(self) -> None:
        here = self.joints()
        with self._lock:
            self._path, self._stiffness = deque(), None
            # A gripper that was closing closes; one that was opening goes no further.
            self._opening_goal = min(self._opening_goal, self._opening)
            self.commanded = here

    def take_over(self, opening: float) -> None:
        """Another controller has moved the arm, and sent the gripper to `opening`. Go on from there."""
        with self._lock:
            self._opening = self._opening_goal = opening
            self._grip_force_n = 0.0
            self.hold()


class DescribedArm(SimulatedArm[Episode]):
    """The arm of a shipped scene or of a scene file."""

    def __init__(self, description: SceneDescription, seed: int, make_camera: CameraMaker) -> None:
        self._make_camera = make_camera
        self.assembly = Assembly(description)
        super().__init__(description, self.assembly.kinematics(), seed)

    def new_episode(self, seed: int) -> Episode:
        return Episode(self.assembly, seed, self._make_camera)

    def finger_gap_m(self, fraction: float) -> float:
        return self.assembly.stroke.width_m(fraction)

    def check_grip_force(self, force_n: float) -> None:
        self.episode.gripper.check_force(force_n)
