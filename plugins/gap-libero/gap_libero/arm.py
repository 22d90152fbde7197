"""LIBERO's Panda, as an `Arm`. Its control step is the environment's."""

from __future__ import annotations

import attrs

from gap_libero import panda
from gap_libero.episode import STEP_S, LiberoEpisode
from gap_libero.scene import Scene
from gap_libero.table import table_height
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.sim.arm import SimulatedArm

_FINGERTIPS_OVER_TABLE_M = 0.01
_FINGERS_AT_REST_M_S = 0.005
_TURN_RAD_S = 0.95
"""robosuite's air drags on the fingers as on boxes metres wide. Any faster, and the wrist runs out of torque."""


class LiberoArm(SimulatedArm[LiberoEpisode]):
    def __init__(self, scene: Scene, seed: int, pixels: int) -> None:
        self._scene, self._pixels = scene, pixels
        self._awaits_gripper = self._is_closed = False
        super().__init__(panda.PANDA, panda.kinematics(), seed)
        self.table_z = table_height(self.look().frames[0])
        x, y, (_, top) = self.limits.workspace
        workspace = x, y, (self.table_z + _FINGERTIPS_OVER_TABLE_M, top)
        self.limits = attrs.evolve(
            self.limits, workspace=workspace, control_step_s=STEP_S, turn_speed_rad_s=_TURN_RAD_S
        )

    def new_episode(self, seed: int) -> LiberoEpisode:
        self._check_open()
        return LiberoEpisode(self._scene, self._scene.task.checked_state(seed), self._pixels)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self.hold()  # Each initial state has the arm a little off its home.

    def apply_action(self, action: Array) -> None:
        """In place of a tick along a path."""
        self._check_open()
        opening = self.episode.apply_action(action)
        self.take_over(opening)
        self.record()

    def finger_gap_m(self, fraction: float) -> float:
        return 2 * fraction * (panda.OPEN_M - panda.CLOSED_M)

    def check_grip_force(self, force_n: float) -> None:
        if force_n > panda.MAX_GRIP_N:
            raise Refused(f"force_n is {force_n:g}, and this gripper gives at most {panda.MAX_GRIP_N:g} N.")

    def gripping(self) -> bool:
        """Its fingers are slow springs, which trail their command."""
        return self._awaits_gripper and (
            self.gripper_is_ramping() or abs(self.episode.closing_speed_m_s()) > _FINGERS_AT_REST_M_S
        )

    def tick(self) -> None:
        self._check_open()
        self._awaits_gripper = True
        super().tick()

    def hold(self) -> None:
        self._awaits_gripper = False  # No time passes after a halt, so nothing may wait for the fingers.
        super().hold()

    def close(self) -> None:
        self._is_closed = True
        self._scene.give_back()

    def _check_open(self) -> None:
        if self._is_closed:  # Another connector may have the scene by now.
            raise Refused("The connector is closed. Open the task again.")
