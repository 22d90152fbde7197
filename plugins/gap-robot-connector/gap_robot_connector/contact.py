"""Noticing that the arm has hit something, and saying where, from its force sensors and its own model alone."""

from __future__ import annotations

import attrs
import numpy as np

from gap_robot_connector.arm import Arm, Array, Refused, SimulatedContacts, wrench_of

HAND = "hand"
"""It stands for all that is beyond the last joint: the fingers too, and what they hold."""
_GROWTH_N = 5.0
"""How much a force that is over the limit at the start may grow, so that an arm in contact can back away."""
_LEVER_M = 0.3
"""A torque counts as the force that would give it at this distance."""


@attrs.frozen(eq=False)
class Contact:
    """A force on the arm, taken to act at one point."""

    link: str
    force: Array
    position: Array

    def __str__(self) -> str:
        size_n = float(np.linalg.norm(self.force))
        direction = _text(self.force / max(size_n, 1e-9), 2)
        return (
            f"{size_n:.0f} N on the {self.link} near {_text(self.position, 3)}, in the direction {direction}"
        )


class Hit(Refused):
    """A force has passed its limit."""

    def __init__(self, arm: Arm, limit_n: float) -> None:
        self.contact = contact_of(arm)
        names = arm.touching() if isinstance(arm, SimulatedContacts) else []
        diagnosis = f" The simulator says that it touches {', '.join(map(repr, names))}." if names else ""
        super().__init__(
            f"The arm hit something, and has stopped: {self.contact}.{diagnosis} "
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
        return cls(max_force_n or arm.limits.max_force_n, _load_n(arm))

    def check(self, arm: Arm) -> None:
        load_n = _load_n(arm)
        allowed_n = self.limit_n if self.least_n < self.limit_n else self.least_n + _GROWTH_N
        if not load_n <= allowed_n:
            raise Hit(arm, self.limit_n)
        self.least_n = min(self.least_n, load_n)


def sensed_wrench(arm: Arm) -> Array:
    if (wrench := wrench_of(arm)) is None:
        raise Refused("This needs a force sensor, and the arm has none.")
    return wrench


def contact_of(arm: Arm) -> Contact:
    """The single force that best explains the sensors' readings."""
    force, torque = sensed_wrench(arm).reshape(2, 3)
    tips = arm.kinematics.fingertip(arm.joints())[:3, 3]
    # A wrench gives only the line that the force acts along. This is its point nearest to the fingertips.
    return Contact(HAND, force, tips + np.cross(force, torque) / max(float(force @ force), 1e-9))


def _load_n(arm: Arm) -> float:
    force, torque = np.linalg.norm(sensed_wrench(arm).reshape(2, 3), axis=1)
    return float(max(force, torque / _LEVER_M))


def _text(vector: Array, digits: int) -> str:
    return f"({', '.join(f'{each:.{digits}f}' for each in vector.round(digits) + 0)})"
