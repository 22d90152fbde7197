"""An episode as frames to train a policy on. Only joint positions are kept, and the cameras are drawn afterwards."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs

from gap_core.errors import BadInput
from gap_robot_connector.arm import Array

if TYPE_CHECKING:
    from gap_robot_connector.sim.arm import SimulatedArm
    from gap_robot_connector.sim.physics.simulation import Simulation


@attrs.define
class _Moment:
    tick: int
    qpos: Array
    command: tuple[Array, float]
    """The last one before the next moment: where a policy should send the arm from here."""


class Demonstration:
    """Iterate over it once the run has ended. A `sim.reset` drops what came before."""

    def __init__(self, arm: SimulatedArm[Any], fps: int) -> None:
        per_s = round(1 / arm.episode.step_s)
        rates = [rate for rate in range(1, per_s + 1) if per_s % rate == 0]
        if fps not in rates:
            raise BadInput(
                f"The simulator takes {per_s} steps a second, so it has no {fps} evenly spaced frames "
                f"a second. Choose from {', '.join(map(str, rates))}."
            )
        self._arm, self._ticks_per_frame = arm, per_s // fps
        self._begin(arm.episode)

    def _begin(self, episode: Simulation) -> None:
        self._episode, self._ticks = episode, 0
        self._moments = [_Moment(*episode.snapshot(), self._arm.command())]

    def capture(self, episode: Simulation) -> None:
        if episode is not self._episode:
            self._begin(episode)
            return
        self._ticks += 1
        self._moments[-1].command = command = self._arm.command()
        if self._ticks % self._ticks_per_frame == 0:
            self._moments.append(_Moment(*episode.snapshot(), command))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        episode = self._episode
        for moment in self._moments if self._ticks else ():
            joints, opening = moment.command
            yield {
                "names": [*self._arm.kinematics.joint_names, "gripper"],
                "state": [*moment.qpos[episode.addresses], episode.gripper_fraction(moment.qpos)],
                "action": [*joints, opening],
                "images": {frame["name"]: frame["rgb"] for frame in episode.frames(moment.tick, moment.qpos)},
            }
