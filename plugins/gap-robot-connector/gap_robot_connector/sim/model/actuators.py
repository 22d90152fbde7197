"""Position servos for a model that has none, as no URDF has."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco  # type: ignore[import-untyped]
import numpy as np

from gap_robot_connector.arm import Refused
from gap_robot_connector.sim.description import ADDED_ACTUATOR, GripperDescription

_EFFORT = 50.0
"""In Nm or N, for a joint that states none."""
_FULL_EFFORT_RAD = 0.02
"""How far from its target a joint of the arm uses all of its effort."""
_FULL_EFFORT_STROKE = 0.1
_ARM_LAG_S, _FINGER_LAG_S = 0.08, 0.03
"""A servo's damping over its stiffness."""


def add_missing_servos(spec: mujoco.MjSpec, joints: Sequence[str], gripper: GripperDescription) -> None:
    driven = {each.target for each in spec.actuators}
    for name in joints:
        if name not in driven:
            _add_servo(spec, spec.joint(name), _FULL_EFFORT_RAD, _ARM_LAG_S)
    if gripper.actuator != ADDED_ACTUATOR:
        return
    own = [
        each for each in spec.actuators if each.target not in joints and _moves_hand(spec, each, joints[-1])
    ]
    if len(own) > 1:
        raise Refused(
            f"{len(own)} actuators may drive the hand. Name one as gripper.actuator, and couple the fingers."
        )
    if own and own[0].target != gripper.joint:
        raise Refused(
            f"The actuator of {own[0].target!r} drives the hand. Give gripper.actuator and gripper.controls."
        )
    (own[0] if own else _add_finger_servo(spec, gripper)).name = ADDED_ACTUATOR


def _add_finger_servo(spec: mujoco.MjSpec, gripper: GripperDescription) -> mujoco.MjsActuator:
    leader, stroke = spec.joint(gripper.joint), abs(gripper.positions[1] - gripper.positions[0])
    servo = _add_servo(spec, leader, _FULL_EFFORT_STROKE * stroke, _FINGER_LAG_S)
    # MuJoCo's couplings are only as stiff as the joints are heavy.
    for each in spec.equalities:
        if each.type == mujoco.mjtEq.mjEQ_JOINT and each.name2 == leader.name:
            spec.joint(each.name1).armature = leader.armature
    return servo


def _moves_hand(spec: mujoco.MjSpec, actuator: mujoco.MjsActuator, last_joint: str) -> bool:
    of_hand = [each.name for each in spec.joint(last_joint).parent.find_all("joint")]
    return actuator.target in of_hand or actuator.trntype == mujoco.mjtTrn.mjTRN_TENDON


def _add_servo(
    spec: mujoco.MjSpec, joint: mujoco.MjsJoint, full_effort_at: float, lag_s: float
) -> mujoco.MjsActuator:
    effort = joint.actfrcrange[1] or _EFFORT
    stiffness = np.clip(effort, 1, 3 * _EFFORT) / full_effort_at
    servo = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=stiffness, kv=stiffness * lag_s)
    servo.forcelimited, servo.forcerange = True, (-effort, effort)
    # With less of the motor's inertia than this, a servo that meets its force limit chatters for ever.
    joint.armature = max(joint.armature, stiffness * lag_s * spec.option.timestep)
    return servo
