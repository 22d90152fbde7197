"""Getting the frames for a look, as cheaply as the arm allows."""

from __future__ import annotations

import time
from typing import Protocol, runtime_checkable

import attrs
import numpy as np

from gap_core.types import Observation
from gap_robot_connector.arm import Arm
from gap_robot_connector.control.watch import PathWatch
from gap_robot_connector.mapping.depth import DepthFrame, Look

_FRESH_S = 0.5
_STILL = 0.002
"""In radians for a joint, and as a fraction of the gripper's stroke."""


@runtime_checkable
class DepthCameras(Protocol):
    """An arm that can give depth alone for less than `observe` costs."""

    def look(self) -> Look: ...


class DepthSource:
    """Frames that a workflow has just taken serve again, as a real camera's next one has to be waited for."""

    def __init__(self, arm: Arm, watch: PathWatch, simulated: bool, reuses_frames: bool) -> None:
        self._arm, self._watch, self._simulated = arm, watch, simulated
        self._cameras = arm if isinstance(arm, DepthCameras) else None
        self._keeps_frames = reuses_frames or not self._cameras
        self._unread: Look | None = None
        self._latest: tuple[float, Look] | None = None

    def time_passed(self) -> None:
        self._latest = None

    def forget(self) -> None:
        self._latest = self._unread = None

    def observed(self, observation: Observation) -> None:
        if self._keeps_frames:
            self._unread = self._noted(_look_of(observation))

    def unread(self) -> Look | None:
        """The workflow's latest frames, once."""
        look, self._unread = self._unread, None
        return look

    def is_fresh(self) -> bool:
        """Whether a look would show nothing that the latest frames do not."""
        if not (latest := self._latest):
            return False
        (taken_at, look), arm = latest, self._arm
        moved = np.abs([*(arm.joints() - look.joints), arm.gripper_fraction() - look.opening])
        return bool(moved.max() < _STILL) and (self._simulated or time.monotonic() - taken_at < _FRESH_S)

    def look(self) -> Look:
        return self._noted(self._cameras.look() if self._cameras else _look_of(self._arm.observe()))

    def read_arm_only(self) -> Look:
        """A look with no frames."""
        return self._with_grip(Look([], self._arm.joints(), self._arm.gripper_fraction()))

    def _noted(self, look: Look) -> Look:
        self._latest = time.monotonic(), look
        return self._with_grip(look)

    def _with_grip(self, look: Look) -> Look:
        return attrs.evolve(look, grip_goal=self._watch.grip_goal, holding=self._watch.holding())


def _look_of(observation: Observation) -> Look:
    """A copy, as a script may change its own frames."""
    frames = [
        DepthFrame(
            name=each["name"],
            depth=np.array(each["depth"]),
            intrinsics=np.array(each["intrinsics"]),
            pose={"position": each["pose"]["position"].copy(), "rotation": each["pose"]["rotation"].copy()},
        )
        for each in observation["cameras"]
    ]
    state = observation["arms"][0]
    return Look(frames, np.array(state["joint_state"]["positions"]), state["gripper_fraction"])
