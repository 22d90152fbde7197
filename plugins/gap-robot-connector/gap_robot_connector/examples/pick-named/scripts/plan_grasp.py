"""Grasp from above, across the object's narrow side."""

from typing import TypedDict

from gap import NodeContext
from gap.types import OrientedBoundingBox, Se3Pose

DEPTH_M = 0.025
LIFT_M = 0.18


class Grasp(TypedDict):
    pose: Se3Pose
    lifted: Se3Pose


def run(ctx: NodeContext, target: OrientedBoundingBox) -> Grasp:
    pose = ctx.tool("geometry.top_down_grasp_from_obb", obb=target, z_offset=-DEPTH_M)["pose"]
    above = pose["position"] | {"z": pose["position"]["z"] + LIFT_M}
    return {"pose": pose, "lifted": pose | {"position": above}}
