"""The parameters that the motion tools share, checked in one place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gap_core.types import Se3Pose, Vec3
from gap_robot_connector.arm import Array, Refused
from gap_robot_connector.limits import check_arm_id, checked_amount, checked_fields, checked_pose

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


def checked_offset(tcp_offset: Vec3 | None) -> Array:
    """From the fingertips to the tool's centre point, in the fingertips' own frame."""
    return np.zeros(3) if tcp_offset is None else checked_fields("tcp_offset", tcp_offset, "xyz")


def fingertip_targets(pose: Se3Pose, tcp_offset: Vec3 | None, z_approach: float = 0) -> list[Array]:
    """The poses that the fingertips visit to bring the tool's centre point to `pose`, from above if asked."""
    target = checked_pose(pose)
    target[:3, 3] -= target[:3, :3] @ checked_offset(tcp_offset)
    above = target.copy()
    above[2, 3] += checked_amount("z_approach", z_approach)
    return [above, target] if z_approach else [target]
