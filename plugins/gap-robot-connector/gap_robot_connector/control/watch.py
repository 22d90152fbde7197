"""The checks on an arm that is under way."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from gap_robot_connector.arm import Arm, Array, Refused
from gap_robot_connector.control.contact import ForceGuard, describe_force
from gap_robot_connector.control.contact_location import HAND, Contact
from gap_robot_connector.control.options import Compliance

_PLACING_M = 0.02
"""How far above its target a held object may meet a surface, and count as placed."""
_ASIDE_M = 0.005
_UPWARD_COSINE = 0.5
"""Friction can tilt the force of a level surface by 45 degrees or more."""
_EMPTY, _ARRIVING = 0.03, 0.1
"""Fingers that are this near to closed, or to open, hold nothing."""


@attrs.define
class PathWatch:
    """It watches the arm's latest path, which outlives the tool call if that is nonblocking."""

    arm: Arm
    force_guard: ForceGuard | None = None
    compliance: Compliance | None = None
    grip_goal: float | None = None
    """The opening that the gripper was last told to go to. None if it is as an earlier program left it."""

    def check(self) -> None:
        arm = self.arm
        if guard := self.force_guard:
            guard.check(arm)
        if self.compliance:
            self.compliance.check()
        elif not (lag := arm.lag()).max() <= arm.limits.max_lag_rad:
            name = arm.kinematics.joint_names[lag.argmax()]
            raise Refused(
                f"The arm is blocked: {name} fell {lag.max():.2f} rad behind its path.{describe_force(arm)}"
            )

    def holding(self) -> bool:
        """Whether something keeps the fingers from closing as far as they were told to."""
        # Fingers that were sent to a width may still be on their way to it.
        least = self.grip_goal + _ARRIVING if self.grip_goal else _EMPTY
        return least < self.arm.gripper_fraction() < 1 - _EMPTY

    def is_placing(self, contact: Contact, goal: Array) -> bool:
        """Whether the contact is that of a held object, lowered onto a surface just above the joints' `goal`."""
        here, target = self.arm.kinematics.fingertips(np.array([self.arm.joints(), goal]))[:, :3, 3]
        above = here - target
        return bool(
            self.holding()
            and contact.link == HAND
            and contact.force[2] > _UPWARD_COSINE * np.linalg.norm(contact.force)
            and np.linalg.norm(above[:2]) < _ASIDE_M
            and -_ASIDE_M < above[2] < _PLACING_M
        )

    def save(self) -> dict[str, Any]:
        return {
            "force_guard": self.force_guard and attrs.asdict(self.force_guard),
            "grip_goal": self.grip_goal,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        guard = saved["force_guard"]
        self.force_guard, self.compliance, self.grip_goal = (
            guard and ForceGuard(**guard),
            None,
            saved["grip_goal"],
        )
