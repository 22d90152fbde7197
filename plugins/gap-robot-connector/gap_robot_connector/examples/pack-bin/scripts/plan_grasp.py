"""Choose a downward grasp that leaves the hand room, and that cannot touch the forbidden object."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from gap import NodeContext
from gap.errors import PlanningFailed
from gap.types import OrientedBoundingBox, PointCloud, Se3Pose, matrix_to_pose, pose_to_matrix

DEPTH_M = 0.03
LIFT_M = 0.18
WIDEST_M = 0.068
ENOUGH_ROOM_M = 0.01
NEAR_M = 0.13
"""Whatever is further to the side leaves the hand enough room at any yaw."""
OPEN_HAND = (
    # Half its thickness, half its span, and how far above the fingertips it starts.
    (0.02, 0.075, -0.02),  # the fingers
    (0.04, 0.105, 0.03),  # the palm
)


class Grasp(TypedDict):
    pose: Se3Pose
    lifted: Se3Pose


def run(ctx: NodeContext, target: OrientedBoundingBox, obstacles: PointCloud, forbidden: PointCloud) -> Grasp:
    candidates = ctx.tool("geometry.top_down_grasp_candidates", obb=target, z_offset=-DEPTH_M)["candidates"]
    across = pose_to_matrix(candidates["poses"][0])
    box = pose_to_matrix({"position": target["center"], "rotation": target["orientation"]})
    half_sizes = np.array([[target["extent"]["x"]], [target["extent"]["y"]]])
    points = near(across, obstacles)
    own = (np.abs(box[:2, :2].T @ (points.T[:2].copy() - box[:2, 3:])) < half_sizes + 0.005).all(axis=0)
    its_own, around = points.compress(own, axis=0), points.compress(~own, axis=0)

    # Across the narrow side is best; any other way must fit between the fingers with room to spare.
    others = (turned(across, angle_deg) for angle_deg in (90, 30, -30, 60, -60))
    grasps = [across, *(each for each in others if np.ptp(its_own[:, :2] @ each[:2, 1]) < WIDEST_M)]
    red = near(across, forbidden)
    possible = [grasp for grasp in grasps if room_m(grasp, red) > 0]
    if not possible:
        raise PlanningFailed("The object is too near the red one to be grasped without touching that.")
    best = max(possible, key=lambda grasp: room_m(grasp, around))
    lifted = best.copy()
    lifted[2, 3] += LIFT_M
    return {"pose": matrix_to_pose(best), "lifted": matrix_to_pose(lifted)}


def near(grasp: NDArray[np.float64], cloud: PointCloud) -> NDArray[np.float32]:
    (x, y, _), (grasp_x, grasp_y) = cloud["points"].T, grasp[:2, 3].tolist()
    return cloud["points"].compress((abs(x - grasp_x) < NEAR_M) & (abs(y - grasp_y) < NEAR_M), axis=0)


def turned(grasp: NDArray[np.float64], angle_deg: float) -> NDArray[np.float64]:
    """The grasp turned about the vertical. Of the two ways to hold it so, the one with less wrist turn."""
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ grasp[:3, :3]
    result = grasp.copy()
    result[:3, :3] = rotation if rotation[0, 0] >= 0 else rotation * (-1, -1, 1)
    return result


def room_m(grasp: NDArray[np.float64], points: NDArray[np.float32]) -> float:
    """How far the points stay from the open hand as it comes down, up to what is enough."""
    x, y, z = grasp[:3, :3].T @ (points.T.copy() - grasp[:3, 3:])
    gaps = [np.maximum(abs(x) - thickness, abs(y) - span)[-z > start] for thickness, span, start in OPEN_HAND]
    return float(np.concatenate(gaps).min(initial=ENOUGH_ROOM_M))
