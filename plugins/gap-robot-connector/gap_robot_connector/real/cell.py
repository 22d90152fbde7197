"""The cell file: what the user says of a real arm's surroundings. Every default is the cautious one."""

from __future__ import annotations

from typing import Literal

import attrs

from gap_robot_connector.avoidance.declared import Avoid
from gap_robot_connector.limits import Limits
from gap_robot_connector.settings import Pose, Range, ascending, between, in_metres, named_once


@attrs.frozen
class CellCamera:
    name: str
    rgb: str
    depth: str
    camera_info: str
    """Three ROS 2 topics. The depth is aligned to the colour, whose calibration this is."""
    pose: Pose = attrs.field(validator=in_metres)
    """Of the optical frame: x right, y down, z forward."""
    relative_to: Literal["base", "hand"]
    rectified: bool | None = None
    """Unless it is true, the images are raw, and are undistorted."""


@attrs.frozen(kw_only=True)
class RealCell:
    """The keys that every real arm has."""

    workspace: tuple[Range, Range, Range] = attrs.field(
        default=((0.2, 0.8), (-0.5, 0.5), (0.01, 0.8)), validator=ascending
    )
    joint_speed_rad_s: float = between(0.01, 3, 0.3)
    tip_speed_m_s: float = between(0.005, 1, 0.1)
    max_step_rad: float = between(0.1, 6, 1.5)
    max_step_m: float = between(0.01, 2, 0.5)
    cameras: tuple[CellCamera, ...] = attrs.field(default=(), validator=named_once)
    camera_timeout_s: float = between(0.01, 600, 5)
    avoid: Avoid = attrs.field(factory=Avoid)

    def limits_within(self, joint_ranges: tuple[Range, ...]) -> Limits:
        steps, speeds = (self.max_step_rad, self.max_step_m), (self.joint_speed_rad_s, self.tip_speed_m_s)
        return Limits(joint_ranges, self.workspace, *steps, *speeds, ramp_s=0.5)
