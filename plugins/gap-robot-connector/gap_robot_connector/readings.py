"""What the connector reports of each control step. docs/traces.md lists the keys."""

from __future__ import annotations

from typing import Any

from gap_robot_connector.arm import Arm, wrench_of


def step_reading(arm: Arm) -> dict[str, Any]:
    """An arm that knows its setpoints has a method `command`, which gives the joints' and the gripper's."""
    joints = arm.joints()
    reading = {
        "joint_names": arm.kinematics.joint_names,
        "joints": joints,
        "gripper": arm.gripper_fraction(),
        "fingertips": arm.kinematics.fingertip(joints)[:3].ravel(),
    }
    if command := getattr(arm, "command", None):
        reading["command"], reading["gripper_command"] = command()
    if (wrench := wrench_of(arm)) is not None:
        reading["wrench"] = wrench
    return reading
