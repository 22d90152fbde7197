"""Score one grasp: the narrower the object between the fingers and the more room for the hand, the better."""

from typing import TypedDict

import numpy as np

from gap import NodeContext
from gap.errors import PlanningFailed
from gap.types import PointCloud, Se3Pose, pose_to_matrix

WIDEST_M = 0.072
ENOUGH_ROOM_M = 0.01
OPEN_HAND = (
    # Half its thickness, half its span, and how far above the fingertips it starts.
    (0.02, 0.075, -0.02),  # the fingers
    (0.04, 0.105, 0.03),  # the palm
)


class Scored(TypedDict):
    pose: Se3Pose
    score: float
    possible: bool


def run(ctx: NodeContext, pose: Se3Pose, target: PointCloud, obstacles: PointCloud) -> Scored:
    grasp = pose_to_matrix(pose)
    width_m = float(np.ptp(target["points"] @ grasp[:3, 1]))
    x, y, z = ((obstacles["points"] - grasp[:3, 3]) @ grasp[:3, :3]).T
    gaps = [np.maximum(abs(x) - thickness, abs(y) - span)[-z > start] for thickness, span, start in OPEN_HAND]
    room_m = float(np.concatenate(gaps).min(initial=ENOUGH_ROOM_M))
    possible = width_m < WIDEST_M and room_m > 0 and in_reach(ctx, pose)
    return {"pose": pose, "score": room_m - width_m, "possible": possible}


def in_reach(ctx: NodeContext, pose: Se3Pose) -> bool:
    try:
        ctx.tool("robot.solve_ik", pose=pose)
    except PlanningFailed:
        return False
    return True
