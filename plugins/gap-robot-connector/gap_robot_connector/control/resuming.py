"""Resuming on a real arm, which cannot be put back: it must already be as the recording has it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gap_core.errors import BadInput
from gap_robot_connector.arm import Arm

_JOINT_TOLERANCE_RAD = 0.02
_GRIPPER_TOLERANCE = 0.05
"""Of the full opening: 4 mm on a Franka Hand, so that an object which has been dropped shows."""


def posture_of(arm: Arm) -> dict[str, Any]:
    joints = dict(zip(arm.kinematics.joint_names, arm.joints().tolist(), strict=True))
    return {"joints": joints, "gripper": float(arm.gripper_fraction())}


def check_posture(arm: Arm, recorded: dict[str, Any]) -> None:
    now = posture_of(arm)
    if "joints" not in recorded or list(recorded["joints"]) != list(now["joints"]):
        raise BadInput("The recording is of another arm, or of a simulator.")
    then = np.array([*recorded["joints"].values()])
    off_rad = np.abs([*now["joints"].values()] - then)
    if not off_rad.max() <= _JOINT_TOLERANCE_RAD:
        raise BadInput(
            f"The arm is not where the recording has it: {[*now['joints']][off_rad.argmax()]} is "
            f"{off_rad.max():.2f} rad off. Bring its joints to {then.round(3).tolist()} first."
        )
    if not abs(now["gripper"] - recorded["gripper"]) <= _GRIPPER_TOLERANCE:
        raise BadInput(
            f"The gripper is {now['gripper']:.0%} open, where the recording has {recorded['gripper']:.0%}. "
            "Put it, and anything that it held, back as it was."
        )
