"""A Franka's cell file."""

from __future__ import annotations

import attrs

from gap_robot_connector.arm import Refused
from gap_robot_connector.limits import Limits
from gap_robot_connector.real.cell import RealCell
from gap_robot_connector.settings import between, invalid

JOINT_NAMES = tuple(f"panda_joint{number}" for number in range(1, 8))
JOINT_RANGES = (
    (-2.72, 2.72),
    (-1.74, 1.74),
    (-2.87, 2.87),
    (-3.02, -0.18),
    (-2.78, 2.78),
    (0.57, 3.73),
    (-2.87, 2.87),
)
"""At least 0.02 rad inside those of both the Panda and the FR3, which share their kinematics."""
_MIN_FORCE_N, _MAX_FORCE_N = 30.0, 70.0
"""What the Franka Hand can apply. Asked for less, it still applies the least."""


@attrs.frozen(kw_only=True)
class Cell(RealCell):
    home: tuple[float, float, float, float, float, float, float] | None = attrs.field(default=None)
    # Faster than these, franky could not keep to a path round its corners.
    joint_speed_rad_s: float = between(0.01, 0.6, 0.3)
    tip_speed_m_s: float = between(0.005, 0.3, 0.1)
    grip_force_n: float = _MIN_FORCE_N
    max_force_n: float = between(1, 100, 20)
    reflex_force_n: float = between(10, 100, 30)
    """The robot's own collision threshold. franky's default is 30 N, with 20 Nm for each joint."""
    hand_offset_m: float = between(0.05, 0.5, 0.1034)
    """From the flange to the point between the fingertips."""
    realtime: bool = True
    """Whether to insist on a real-time kernel."""
    zenoh: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        # A file with too low a force still opens, for all but closing the gripper.
        if not 0 < self.grip_force_n <= _MAX_FORCE_N:
            raise invalid(
                f"grip_force_n is {self.grip_force_n:g}.",
                f"Give a number from {_MIN_FORCE_N:g} to {_MAX_FORCE_N:g}.",
            )
        if self.max_force_n >= self.reflex_force_n:
            raise invalid(
                "The robot would stop itself before max_force_n.", "Lower that, or raise reflex_force_n."
            )
        if self.cameras and not self.zenoh:
            raise invalid("The cameras need a Zenoh router.", 'Name it, as in "zenoh": ["tcp/HOST:7447"].')
        for name, (low, high), home in zip(JOINT_NAMES, JOINT_RANGES, self.home or (), strict=False):
            if not low <= home <= high:
                raise invalid(f"home has {name} at {home:g}.", f"Give radians, from {low} to {high}.")

    @property
    def grip_force_problem(self) -> str | None:
        """Why the gripper must not close, if it would squeeze harder than the file allows."""
        if self.grip_force_n >= _MIN_FORCE_N:
            return None
        return (
            f"The gripper will not close: grip_force_n is {self.grip_force_n:g}, and a Franka Hand applies at least "
            f"{_MIN_FORCE_N:g} N. If the objects can take that, set it to {_MIN_FORCE_N:g} in the cell file."
        )

    @property
    def limits(self) -> Limits:
        limits = self.limits_within(JOINT_RANGES)
        return attrs.evolve(limits, max_force_n=self.max_force_n, reflex_force_n=self.reflex_force_n)


def check_grip_force(force_n: float) -> None:
    if not _MIN_FORCE_N <= force_n <= _MAX_FORCE_N:
        raise Refused(
            f"force_n is {force_n:g}, and a Franka Hand applies {_MIN_FORCE_N:g} to {_MAX_FORCE_N:g} N."
        )
