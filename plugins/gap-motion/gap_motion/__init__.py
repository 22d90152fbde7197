"""Collision checking, path planning and inverse kinematics for a serial arm.

    arm = read_arm(model, joints, "fingertips", Gripper("gripper", (0, 0.04), "finger_joint", (0, 0.04)))
    checker = Checker(arm, [Box(pose, size, name="table"), Cloud(points)], margin_m=0.01)
    path = plan(checker.relaxed_at(start), start, InverseKinematics(arm.chain).solutions(target, start))

Lengths are in metres and angles in radians. A pose is a 4 x 4 transform, in the model's world unless it says otherwise.
Every object is immutable, so threads may share it. numba loads with the first cloud, check, plan or solution.
"""

from gap_motion.arm import HELD, ArmModel, Held, Link
from gap_motion.chain import Chain
from gap_motion.checker import Allowance, Checker, Hit
from gap_motion.clouds import Cloud
from gap_motion.inverse import InverseKinematics
from gap_motion.planner import Blocked, NoPath, plan, shorten
from gap_motion.reading import Gripper, read_arm, read_chain
from gap_motion.shapes import Ball, Box, Capsule, Cylinder, Solid

__all__ = [
    "HELD",
    "Allowance",
    "ArmModel",
    "Ball",
    "Blocked",
    "Box",
    "Capsule",
    "Chain",
    "Checker",
    "Cloud",
    "Cylinder",
    "Gripper",
    "Held",
    "Hit",
    "InverseKinematics",
    "Link",
    "NoPath",
    "Solid",
    "plan",
    "read_arm",
    "read_chain",
    "shorten",
]
