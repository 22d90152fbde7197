"""Noticing that the arm has hit something."""

from __future__ import annotations

import attrs
import numpy as np

from gap_robot_connector.arm import Arm, Refused, SimulatedContacts, TorqueSensors, wrench_of
from gap_robot_connector.control.contact_location import (
    LEVER_M,
    Contact,
    contact_of,
    sensed_wrench,
    torques_above_hand,
)

_GROWTH_N = 5.0
"""How much a force that is over the limit at the start may grow, so that an arm in contact can back away."""
_NOTICEABLE_N = 5.0


class Hit(Refused):
    """A force has passed its limit."""

    def __init__(self, arm: Arm, limit_n: float) -> None:
        self.contact = contact_of(arm)
        super().__init__(
            f"The arm hit something, and has stopped: {_described(arm, self.contact)} "
            f"If that is intended, raise max_force_n from {limit_n:g}."
        )


@attrs.define
class ForceGuard:
    """The most force that the arm may meet on one path."""

    limit_n: float
    least_n: float
    """The least that it has met so far."""

    @classmethod
    def starting_now(cls, arm: Arm, max_force_n: float) -> ForceGuard | None:
        """An arm that senses no force has no guard."""
        if max_force_n == np.inf or (not max_force_n and wrench_of(arm) is None):
            return None
        if max_force_n >= (reflex_n := arm.limits.reflex_force_n):
            raise Refused(
                f"max_force_n is {max_force_n:g}, and the robot stops itself at {reflex_n:g} N. "
                "Give less, or raise reflex_force_n in the cell file."
            )
        if isinstance(arm, TorqueSensors):
            arm.kinematics.spheres  # noqa: B018 - fitting them while the arm moves would delay a halt
        limit_n = max_force_n or arm.limits.max_force_n
        return cls(limit_n, _load_n(arm, limit_n))

    def check(self, arm: Arm) -> None:
        load_n = _load_n(arm, self.limit_n)
        allowed_n = self.limit_n if self.least_n < self.limit_n else self.least_n + _GROWTH_N
        if not load_n <= allowed_n:
            raise Hit(arm, self.limit_n)
        self.least_n = min(self.least_n, load_n)


def describe_force(arm: Arm) -> str:
    """A sentence on what holds the arm back, or nothing if it feels no force."""
    if wrench_of(arm) is None or _load_n(arm, _NOTICEABLE_N) < _NOTICEABLE_N:
        return ""
    return f" It feels {_described(arm, contact_of(arm))}"


def _described(arm: Arm, contact: Contact) -> str:
    names = arm.touching() if isinstance(arm, SimulatedContacts) else []
    return f"{contact}." + (
        f" The simulator says that it touches {', '.join(map(repr, names))}." if names else ""
    )


def _load_n(arm: Arm, limit_n: float) -> float:
    """The greatest force on any link. Joint torques that are far under the limit are not looked into."""
    wrench = sensed_wrench(arm)
    force_n, torque_nm = np.linalg.norm(wrench.reshape(2, 3), axis=1)
    if (
        isinstance(arm, TorqueSensors)
        and np.abs(torques := arm.external_torques()).max() > limit_n * LEVER_M / 2
    ):
        torque_nm = max(torque_nm, np.abs(torques_above_hand(arm, wrench, torques)).max())
    return float(max(force_n, torque_nm / LEVER_M))
