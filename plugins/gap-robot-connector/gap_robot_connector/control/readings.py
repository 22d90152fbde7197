"""What the connector reports of each control step. docs/traces.md lists the keys."""

from __future__ import annotations

from typing import Any

from gap_robot_connector.arm import Arm, Setpoints, wrench_of


def step_reading(arm: Arm) -> dict[str, Any]:
    joints = arm.joints()
    reading = {
        "joint_names": arm.kinematics.joint_names,
        "joints": joints,
        "gripper": arm.gripper_fraction(),
        "fingertips": arm.kinematics.fingertip(joints)[:3].ravel(),
    }
    if isinstance(arm, Setpoints):
        reading["command"], reading["gripper_command"] = arm.command()
    if (wrench := wrench_of(arm)) is not None:
        reading["wrench"] = wrench
    return reading
