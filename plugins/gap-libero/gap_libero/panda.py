"""robosuite's Panda and its gripper. The planner gets this model, which holds nothing of any scene."""

from __future__ import annotations

import functools
import math
from pathlib import Path

import mujoco  # type: ignore[import-untyped]

from gap_libero.package import ROBOSUITE_ASSETS
from gap_robot_connector.kinematics import Kinematics
from gap_robot_connector.sim.description import GripperDescription, SceneDescription

BASE = "robot0_base"
JOINTS = tuple(f"robot0_joint{number}" for number in range(1, 8))
FINGER_JOINTS = ("gripper0_finger_joint1", "gripper0_finger_joint2")
TRAVEL_M = 0.04
CLOSED_M, OPEN_M = 0.0005, 0.039
"""A finger's position. The pads meet before it is zero, and friction stops it short of its travel."""
MAX_GRIP_N = 20.0

PANDA = SceneDescription(
    model=str(Path(ROBOSUITE_ASSETS, "robots/panda/robot.xml")),
    fingertip_site="gripper0_grip_site",
    hand_offset_m=0.097,
    home=(0, -0.161037, 0, -2.444597, 0, 2.226752, math.pi / 4),
    gripper=GripperDescription(
        actuator="gripper0_gripper_finger_joint1",
        controls=(0, TRAVEL_M),
        joint=FINGER_JOINTS[0],
        positions=(CLOSED_M, OPEN_M),
        fingers=("gripper0_leftfinger", "gripper0_rightfinger"),
    ),
    workspace=((-1, 1), (-1, 1), (-1, 1.2)),
)


@functools.cache
def kinematics() -> Kinematics:
    return Kinematics(
        _model(), JOINTS, PANDA.fingertip_site, PANDA.hand_offset_m, PANDA.home, PANDA.gripper, BASE
    )


def _model() -> mujoco.MjModel:
    spec, arm = mujoco.MjSpec(), mujoco.MjSpec.from_file(PANDA.model)
    hand = mujoco.MjSpec.from_file(str(Path(ROBOSUITE_ASSETS, "grippers/panda_gripper.xml")))
    # robosuite only draws the last link. Cameras would take it for an obstacle.
    arm.body("link7").add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="link7")
    # robosuite's fingers close along the site's x, and gap's along y.
    hand.site("grip_site").quat = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))
    # The planner takes a gripper to have one actuator.
    hand.delete(hand.actuator("gripper_finger_joint2"))
    coupling = hand.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="finger_joint2", name2="finger_joint1")
    coupling.data[:2] = 0, -1
    for joint in hand.joints:
        joint.frictionloss = 0
    spec.attach(_solid_parts(arm), prefix="robot0_", frame=spec.worldbody.add_frame())
    spec.attach(_solid_parts(hand), prefix="gripper0_", frame=spec.body("robot0_right_hand").add_frame())
    return spec.compile()


def _solid_parts(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    spec.compiler.degree = False  # robosuite says so only in the file that it merges these into.
    for geom in [each for each in spec.geoms if each.group]:
        spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in [each for each in spec.meshes if each.name not in used]:
        spec.delete(mesh)
    return spec
