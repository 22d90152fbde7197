"""The `sim.*` tools, written once for every simulator. Listing or replaying them loads no MuJoCo."""

import abc
import logging
import os
import reprlib
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from gap_core.context import NodeContext, Run, current_run
from gap_core.errors import BadInput
from gap_core.tools import tool
from gap_core.types import ArmState, Observation
from gap_robot_connector.arguments import (
    check_arm_id,
    checked_amount,
    checked_flag,
    checked_vector,
    is_number,
)
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.avoidance.declared import Avoid
from gap_robot_connector.connector import RobotConnector
from gap_robot_connector.control.driver import Motion, refusals_of
from gap_robot_connector.sim.recording.demonstration import Demonstration

if TYPE_CHECKING:
    from gap_checkpoints.world import World
    from gap_robot_connector.sim.arm import SimulatedArm
    from gap_robot_connector.sim.cameras.rays import CameraMaker

logger = logging.getLogger("gap")


class ResetResult(TypedDict):
    observation: Observation


class StepResult(TypedDict):
    observation: Observation
    reward: float
    terminated: bool
    truncated: bool


class SuccessResult(TypedDict):
    task_completed: bool
    reward: float
    problems: list[str]


class SavedVideo(TypedDict):
    success: bool
    file_path: str
    num_frames: int


class Simulator(RobotConnector, abc.ABC):
    """A simulated arm with a task. With `video`, closing it saves a video of all that moved."""

    arm: "SimulatedArm[Any]"
    simulated = True

    def __init__(
        self,
        arm: "SimulatedArm[Any]",
        avoid: Avoid,
        make_camera: "CameraMaker",
        video: Path | None,
        resources: ExitStack,
    ) -> None:
        """It closes `resources` as it closes."""
        from gap_robot_connector.sim.recording.video import VideoRecorder

        super().__init__(arm, avoid)
        self._video, self._resources = video, resources
        self._run: Run | None = None
        self.arm.on_reset = self._forget_the_scene
        # Two recorders, so that a workflow which pauses or clears its clip does not affect `--video`.
        self._clip, self._full_video = VideoRecorder(make_camera), VideoRecorder(make_camera)
        self.arm.recorders += [self._clip, self._full_video]
        if self._video:
            self._full_video.start(self.arm.episode)

    @abc.abstractmethod
    def problems(self) -> list[str]:
        """Why the task is not done."""

    @abc.abstractmethod
    def take_action(self, motion: Motion, action: Array, max_force_n: float) -> None:
        """Take a policy's action, whose seven numbers are from -1 to 1."""

    def _forget_the_scene(self) -> None:
        self._navigator.reset()
        self._driver.watch.grip_goal = None

    def world(self) -> "World":
        from gap_robot_connector.sim.world import world_of

        return world_of(self.arm.episode)

    def _arm_snapshot(self) -> dict[str, Any]:
        return {**self.arm.save(), "filming": self._clip.recording}

    def _restore_arm(self, snapshot: dict[str, Any]) -> None:
        if "episode" not in snapshot:
            raise BadInput("The recording is of a real arm, and does not hold a scene to simulate.")
        self.arm.restore(snapshot)
        if self.arm.following():
            self._driver.leave_unattended()
            if run := current_run():
                run.on_halt(self._driver.halt_unattended)
        self._clip.recording = snapshot["filming"]
        for recorder in self._clip, self._full_video:  # A video begins here.
            recorder.states.clear()
            if recorder.recording:
                recorder.start(self.arm.episode)

    def demonstration(self, fps: int) -> Demonstration:
        """For `gap eval --lerobot`: the frames of all that moves from now on."""
        demonstration = Demonstration(self.arm, fps)
        self.arm.recorders.append(demonstration)
        return demonstration

    def begin_run(self) -> None:
        super().begin_run()
        self._run = current_run()

    def close(self) -> None:
        self._close(None)

    def __exit__(self, *exc_info: object) -> None:
        self._close(exc_info[1])

    def _close(self, error: object) -> None:
        video, self._video = self._video, None
        run, self._run = self._run, None
        with self._resources:
            # A run that was refused must not replace an earlier video with a single frame.
            if not video or len(self._full_video.states) < 2:
                return
            if isinstance(error, KeyboardInterrupt) or (run and isinstance(run.halted_by, KeyboardInterrupt)):
                logger.warning("The run was interrupted, so %s was not rendered.", video.name)
                return
            with refusals_of("video"):
                self._full_video.save(video)

    @tool(name="sim.reset")
    def reset(self, seed: int | None = None, arm_id: int = 0, ctx: NodeContext | None = None) -> ResetResult:
        """Reset the scene, from the same seed unless another is given."""
        with self._motion("sim.reset", ctx):
            check_arm_id(arm_id)
            self.arm.reset(self.arm.episode.seed if seed is None else checked_seed(seed))
            return {"observation": self.arm.observe()}

    @tool(name="sim.step", tags=("sim_step",))
    def step(
        self, gripper_fraction: float = -1.0, arm_id: int = 0, ctx: NodeContext | None = None
    ) -> StepResult:
        """Let one control tick pass. A negative `gripper_fraction` leaves the gripper as it is."""
        with self._motion("sim.step", ctx) as motion:
            check_arm_id(arm_id)
            if not (is_number(gripper_fraction) and gripper_fraction <= 1):
                raise Refused(f"gripper_fraction is {gripper_fraction!r}. Give a number no greater than 1.")
            if gripper_fraction >= 0:
                motion.grip(float(gripper_fraction))
            motion.wait(1)
            outcome = self.check_success()
            return {
                "observation": self.arm.observe(),
                "reward": outcome["reward"],
                "terminated": outcome["task_completed"],
                "truncated": False,
            }

    @tool(name="sim.check_success")
    def check_success(self, arm_id: int = 0) -> SuccessResult:
        """Whether the scene's task is done, and if not, why."""
        with refusals_of("sim.check_success"):
            check_arm_id(arm_id)
            problems = self.problems()
        return {"task_completed": not problems, "reward": float(not problems), "problems": problems}

    @tool(name="sim.apply_policy_action", tags=("sim_step",))
    def apply_policy_action(
        self,
        action: list[float] | NDArray[np.floating[Any]],
        arm_id: int = 0,
        max_force_n: float = 0.0,
        ctx: NodeContext | None = None,
    ) -> ArmState:
        """Take one action: x, y, z, a rotation vector and the gripper (1 closes), each from -1 to 1."""
        with self._motion("sim.apply_policy_action", ctx) as motion:
            check_arm_id(arm_id)
            # A policy makes contact on purpose, so it has no force limit unless one is given.
            limit_n = checked_amount("max_force_n", max_force_n, np.inf)
            self.take_action(motion, checked_vector("action", action, 7).clip(-1, 1), limit_n)
            return self._state()

    @tool(name="sim.enable_video")
    def enable_video(self, enabled: bool = True, clear: bool = True, arm_id: int = 0) -> None:
        """Start or pause recording. Starting with `clear` drops what was recorded before."""
        with refusals_of("sim.enable_video"):
            check_arm_id(arm_id)
            enabled, clear = checked_flag("enabled", enabled), checked_flag("clear", clear)
        self._clip.recording = False
        if enabled:
            if clear:
                self._clip.states.clear()
            self._clip.start(self.arm.episode)

    @tool(name="sim.save_video")
    def save_video(
        self, output_path: str, fps: float = 0.0, clear: bool = False, arm_id: int = 0
    ) -> SavedVideo:
        """Save what was recorded as .mp4 or .gif. At the default `fps` it plays in real time."""
        from gap_robot_connector.sim.recording.video import REAL_TIME_FPS, checked_path

        with refusals_of("sim.save_video"):
            check_arm_id(arm_id)
            if not self._clip.states:
                raise Refused("Nothing was recorded. Call sim.enable_video before the motions.")
            if not 0.01 <= (fps := checked_amount("fps", fps, REAL_TIME_FPS)) <= 1000:
                raise Refused(f"fps is {fps:g}. Give a number from 0.01 to 1000.")
            path, clear = checked_path(output_path), checked_flag("clear", clear)
            count = self._clip.save(path, fps)
            if clear:
                self._clip.states.clear()
            return {"success": True, "file_path": str(path), "num_frames": count}


def start_gl(otherwise: str = "") -> None:
    """Find out now, and not in the middle of a run, whether GL works here."""
    # MuJoCo's own default needs a display.
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    try:
        from gap_robot_connector.sim.cameras.gl import gl_thread

        gl_thread()
    except Exception as error:  # Each backend fails in its own way, some of them while MuJoCo is imported.
        raise Refused(
            f"MuJoCo's GL renderer does not start: {str(error).rstrip('.')}. With no display, install EGL (on "
            "Debian: libegl1, libgl1 and libgl1-mesa-dri) or OSMesa, and set MUJOCO_GL to egl or osmesa before "
            f"Python starts.{otherwise}"
        ) from error


def checked_video(video: str | Path | None) -> Path | None:
    from gap_robot_connector.sim.recording.video import checked_path

    return None if video is None else checked_path(video)


def checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise Refused(f"The seed is {reprlib.repr(seed)}. Give a whole number that is not negative.")
    return int(seed)
