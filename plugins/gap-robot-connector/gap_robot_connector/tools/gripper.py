"""A grip's width and force, on any gripper that offers them."""

from __future__ import annotations

from typing import TypedDict

import numpy as np

from gap_robot_connector.arguments import checked_amount
from gap_robot_connector.arm import Arm, MeasuredGripper, Refused

_WIDTH_TOLERANCE_M = 0.001


class _Opening(TypedDict):
    position: float


class GripperResult(_Opening, total=False):
    width_m: float


def gripper_state(arm: Arm) -> GripperResult:
    fraction = arm.gripper_fraction()
    if isinstance(arm, MeasuredGripper):
        return {"position": fraction, "width_m": arm.finger_gap_m(fraction)}
    return {"position": fraction}


def opening_for(arm: Arm, width_m: float) -> float:
    """The fraction at which the fingers are that far apart. A width of zero means fully open."""
    if not (width_m := checked_amount("width_m", width_m)):
        return 1
    if not isinstance(arm, MeasuredGripper):
        raise Refused("This gripper's width is not known. Leave out width_m.")
    fractions = np.linspace(0.001, 1, 21)  # At zero it would grasp.
    widths_m = [arm.finger_gap_m(each) for each in fractions]
    if width_m > widths_m[-1] + _WIDTH_TOLERANCE_M:
        raise Refused(f"width_m is {width_m:g}, and the gripper opens to {widths_m[-1]:.3f} m.")
    return float(np.interp(width_m, widths_m, fractions))
