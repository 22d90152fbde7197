"""Choose the emptiest spot in the bin, and a height at which the hand clears all that is there."""

from typing import TypedDict

import numpy as np
from scipy.spatial.distance import cdist  # type: ignore[import-untyped]

from gap import NodeContext
from gap_core.types import OrientedBoundingBox, PointCloud, Quaternion, Se3Pose, pose_to_matrix

WALL_MARGIN_M = 0.02
CLEARANCE_M = 0.02
"""Between the fingertips and the rim, and under the object."""
ABOVE_M = 0.11
DOWN: Quaternion = {"w": 0, "x": 1, "y": 0, "z": 0}
"""Not the grasp's own yaw, which can lie past the wrist's limit once the arm has swung to the bin."""


class Drop(TypedDict):
    pose: Se3Pose
    above: Se3Pose


def run(
    ctx: NodeContext,
    target: OrientedBoundingBox,
    grasp_pose: Se3Pose,
    bin_box: OrientedBoundingBox,
    packed: PointCloud,
) -> Drop:
    radius = np.hypot(target["extent"]["x"], target["extent"]["y"])
    play = np.maximum(np.array([bin_box["extent"]["x"], bin_box["extent"]["y"]]) - radius - WALL_MARGIN_M, 0)
    frame = pose_to_matrix({"position": bin_box["center"], "rotation": bin_box["orientation"]})
    spots = frame[:2, 3] + np.mgrid[-1:1:7j, -1:1:5j].reshape(2, -1).T * play @ frame[:2, :2].T
    points = packed["points"]
    distances = cdist(spots, points[:, :2])
    best = distances.min(axis=1, initial=1.0).argmax()

    hang = grasp_pose["position"]["z"] - (target["center"]["z"] - target["extent"]["z"])
    over_all = points[:, 2].max(initial=bin_box["center"]["z"] + bin_box["extent"]["z"])
    over_spot = points[distances[best] < radius, 2].max(initial=-np.inf)
    height = max(over_all, over_spot + hang) + CLEARANCE_M

    def at(z: float) -> Se3Pose:
        x, y = spots[best].tolist()
        return {"position": {"x": x, "y": y, "z": float(z)}, "rotation": DOWN}

    return {"pose": at(height), "above": at(height + ABOVE_M)}
