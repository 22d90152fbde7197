"""The connector to a shipped scene, or to a scene file's."""

import os
import reprlib
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gap_core.errors import BadInput
from gap_robot_connector import paths
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.control.driver import Motion
from gap_robot_connector.control.options import MotionOptions
from gap_robot_connector.sim.simulator import Simulator, checked_seed, checked_video, start_gl

if TYPE_CHECKING:
    from gap_robot_connector.sim.arm import DescribedArm
    from gap_robot_connector.sim.cameras.rays import CameraMaker

_ONE_TASK = ("drawer", "shelf", "stack", "stow")
_ACTION_M, _ACTION_RAD = 0.01, 0.05
"""How far a policy's action of 1 moves and turns the fingertips."""


class SimConnector(Simulator):
    arm: "DescribedArm"

    def __init__(
        self,
        scene: str | os.PathLike[str] = "tabletop",
        seed: int = 0,
        video: str | Path | None = None,
        renderer: str = "rays",
    ) -> None:
        from gap_robot_connector.sim.description import describe

        description = describe(os.fspath(scene))
        self._has_one_task = description.task is not None or description.layout in _ONE_TASK
        try:
            seed, make_camera, path = checked_seed(seed), _camera_maker(renderer), checked_video(video)
        except Refused as refusal:
            raise BadInput(str(refusal)) from None
        from gap_robot_connector.sim.arm import DescribedArm
        from gap_robot_connector.sim.judging import load_judge

        with ExitStack() as stack:
            try:
                arm = DescribedArm(description, seed, make_camera)
                self._judge = load_judge(description.task, stack)
            except Refused as refusal:
                raise BadInput(f"{os.fspath(scene)}: {refusal}") from None
            super().__init__(arm, description.avoid, make_camera, path, stack.pop_all())

    def problems(self) -> list[str]:
        from gap_robot_connector.sim.judging import problems_of

        return problems_of(self.arm.episode, self._judge)

    def task_problems(self) -> list[str]:
        """For `gap eval`: why the task is not done. A layout that serves many tasks binds no workflow."""
        return self.check_success()["problems"] if self._has_one_task else []

    def take_action(self, motion: Motion, action: Array, max_force_n: float) -> None:
        from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

        shift, turn, (closing,) = np.split(action, [3, 6])
        # From the commanded pose, so that the sag under a load does not add up over many actions.
        start = self.arm.commanded
        target = self.arm.kinematics.fingertip(start)
        target[:3, 3] += shift * _ACTION_M
        target[:3, :3] = Rotation.from_rotvec(turn * _ACTION_RAD).as_matrix() @ target[:3, :3]
        path = paths.through_poses(self.arm, start, [target])
        motion.grip((1 - closing) / 2)
        motion.follow(path, MotionOptions(max_force_n=max_force_n))


def _camera_maker(renderer: object) -> "CameraMaker":
    if renderer == "rays":
        from gap_robot_connector.sim.cameras.rays import Camera

        return Camera
    if renderer != "gl":
        raise Refused(f"The renderer is {reprlib.repr(renderer)}. Give 'rays' or 'gl'.")
    start_gl(" Or leave out --renderer.")
    from gap_robot_connector.sim.cameras.gl import GlCamera

    return GlCamera
