"""Noticing that the arm has hit something, from its force sensors alone."""

from __future__ import annotations

import attrs
import numpy as np

from gap_robot_connector.arm import Arm, Refused, wrench_of

_GROWTH_N = 5.0
"""How much a force that is over the limit at the start may grow, so that an arm in contact can back away."""


@attrs.frozen
class ForceGuard:
    """The most force that the arm may meet on one path."""

    limit_n: float

    @classmethod
    def starting_now(cls, arm: Arm, max_force_n: float) -> ForceGuard | None:
        if not max_force_n:
            return None
        if (wrench := wrench_of(arm)) is None:
            raise Refused("This arm has no force sensor, so it cannot keep to max_force_n. Leave it out.")
        start_n = float(np.linalg.norm(wrench[:3]))
        return cls(max_force_n if start_n < max_force_n else start_n + _GROWTH_N)

    def check(self, arm: Arm) -> None:
        if (wrench := wrench_of(arm)) is not None and (force_n := np.linalg.norm(wrench[:3])) > self.limit_n:
            raise Refused(f"The hand met a force of {force_n:.0f} N, and the limit is {self.limit_n:.0f} N.")
