"""The parameters that the motion tools share, checked in one place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from gap_robot_connector.arguments import check_arm_id, checked_amount
from gap_robot_connector.arm import Array, Refused

_LEAST_SPEED = 0.001


@attrs.frozen(eq=False)
class Compliance:
    stiffness: Array
    check: Callable[[], None]
    """Raises if the arm has given way too far."""


@attrs.frozen
class MotionOptions:
    """How a path is to be followed. A zero leaves the choice to the tool or the arm."""

    tolerance: float = 0
    """In metres for a pose, and in radians for joints."""
    max_ticks: float = 0
    speed: float = 1
    """A fraction of the arm's speed limits."""
    max_force_n: float = 0
    compliance: Compliance | None = None

    @classmethod
    def checked(
        cls, arm_id: Any, tolerance: Any, max_steps: Any, speed: Any, max_force_n: Any
    ) -> MotionOptions:
        check_arm_id(arm_id)
        speed = 1 if speed is None else checked_amount("speed", speed)  # Zero must not mean full speed.
        if not _LEAST_SPEED <= speed <= 1:
            raise Refused(f"speed is {speed:g}. Give a fraction of the full speed, from {_LEAST_SPEED} to 1.")
        return cls(
            checked_amount("tolerance", tolerance),
            checked_amount("max_steps", max_steps),
            speed,
            checked_amount("max_force_n", max_force_n),
        )
