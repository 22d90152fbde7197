"""One episode of a LIBERO task. All motion goes through the environment's own `step`."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

import numpy as np

from gap_core.errors import BadInput
from gap_core.types import CameraFrame
from gap_libero.cameras import NAMES, LiberoCamera
from gap_libero.controller import JointController
from gap_libero.panda import BASE, FINGER_JOINTS, JOINTS, PANDA, TRAVEL_M
from gap_libero.scene import Scene
from gap_robot_connector.arm import Array
from gap_robot_connector.mapping.depth import DepthFrame
from gap_robot_connector.sim.description import CameraDescription
from gap_robot_connector.sim.physics.simulation import Command, Simulation

STEP_S = 0.05
_DROPPING_STEPS = 10
"""Objects start in the air. As in openpi's evaluation, these steps come before the episode."""
_STAY_OPEN = np.array([0, 0, 0, 0, 0, 0, -1.0])


class LiberoEpisode(Simulation):
    def __init__(self, scene: Scene, seed: int, pixels: int) -> None:
        scene.reset(seed)
        model = scene.model
        cameras = [LiberoCamera(model, CameraDescription(name, pixels, pixels)) for name in NAMES]
        super().__init__(PANDA, model, scene.data, seed, JOINTS, BASE, cameras, step_s=STEP_S)
        self.scene, self.origin = scene, scene.origin
        self.done_at: int | None = None
        """The first step after which the task was done."""
        self._controller = JointController(model, self.data, self.site, STEP_S)
        self.finger_addresses = [model.joint(name).qposadr[0] for name in FINGER_JOINTS]
        self._stock_is_driving = True
        self._lately: deque[Array] = deque(maxlen=2)
        """Under the stock controller, the joints' positions before each of the latest physics steps."""
        self._frames: tuple[bytes, list[CameraFrame]] = b"", []
        self._depth_frames: tuple[bytes, list[DepthFrame]] = b"", []
        for _ in range(_DROPPING_STEPS):
            self.apply_action(_STAY_OPEN)
        self.ticks, self.done_at = 0, None
        self.history.restore([])

    def gripper_fraction(self, qpos: Array) -> float:
        """Nothing couples the fingers, so an object can push both to one side."""
        one, other = qpos[self.finger_addresses]
        return PANDA.gripper.fraction((one - other) / 2)

    def closing_speed_m_s(self) -> float:
        one, other = self.data.qvel[self.finger_addresses]
        return float(other - one)

    def advance(self, command: Command) -> None:
        with self.lock:
            self._stock_is_driving = False
            self._controller.set_goal(command)
            self._count(self.scene.step(_STAY_OPEN, self.step_physics, self._controller.run_controller))

    def apply_action(self, action: Array) -> float:
        """Step robosuite's OSC_POSE controller. Returns the opening that the gripper is now sent to."""
        robot = self.scene.robot
        with self.lock:
            if not self._stock_is_driving:
                robot.controller.update(force=True)
                robot.controller.reset_goal()
                robot.gripper.current_action = 2 * self.data.ctrl[-2:] / TRAVEL_M + (-1, 1)
            self._stock_is_driving = True
            self._count(self.scene.step_stock(action, self._step_observed))
            return float(self.data.ctrl[-2] / TRAVEL_M)

    def _step_observed(self) -> None:
        self._lately.append(self.data.qpos.copy())
        self.step_physics()

    def as_observed(self) -> tuple[Array, Array]:
        """The positions from which LIBERO's observation has its poses, and those from which it has its joints.

        robosuite samples after a step's last physics step but one, when MuJoCo's poses are from before that.
        """
        with self.lock:
            posing, later = self._lately if self._stock_is_driving else [self.data.qpos.copy()] * 2
            return posing, later

    def _count(self, done: bool) -> None:
        self.finish_step()
        self.ticks += 1
        if done and self.done_at is None:
            self.done_at = self.ticks

    def frames(self, tick: int, qpos: Array) -> list[CameraFrame]:
        """Each state is drawn once. Callers get copies, which they may change."""
        drawn = self._frames
        if drawn[0] != qpos.tobytes():
            drawn = self._frames = qpos.tobytes(), super().frames(tick, qpos)
        return copy.deepcopy(drawn[1])

    def depth_frames(self, tick: int, qpos: Array) -> list[DepthFrame]:
        drawn = self._depth_frames
        if drawn[0] != qpos.tobytes():
            drawn = self._depth_frames = qpos.tobytes(), super().depth_frames(tick, qpos)
        return drawn[1]

    def save(self) -> dict[str, Any]:
        robot = self.scene.robot
        with self.lock:
            return {
                **super().save(),
                "task": str(self.scene.task),
                "reached": self._controller.reached.tolist(),
                "stock": [
                    self._stock_is_driving,
                    robot.controller.goal_ori.tolist(),
                    robot.gripper.current_action.tolist(),
                    np.array(self._lately),
                ],
                "done_at": self.done_at,
            }

    def restore(self, saved: dict[str, Any]) -> None:
        if saved.get("task") != str(self.scene.task):
            raise BadInput(
                f"The recording is of {saved.get('task', 'another scene')}, not of {self.scene.task}."
            )
        robot = self.scene.robot
        with self.lock:
            super().restore(saved)
            self._controller.reached = np.array(saved["reached"])
            self._stock_is_driving, facing, grip, lately = saved["stock"]
            self._lately.extend(lately)
            robot.controller.goal_ori, robot.gripper.current_action = np.array(facing), np.array(grip)
            self.done_at = saved["done_at"]
            self.scene.show_flames()
