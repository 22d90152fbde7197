"""Choose the emptiest spot in the bin, and a height at which the hand clears all that is there."""

from typing import TypedDict

import numpy as np

from gap import NodeContext
from gap.types import OrientedBoundingBox, PointCloud, Se3Pose, matrix_to_pose, pose_to_matrix

from .where import is_simulated

WALL_MARGIN_M, REAL_WALL_MARGIN_M = 0.018, 0.026
"""From the bin's outside to the object. A real arm's motions keep further from what the cameras see."""
CLEARANCE_M = 0.02
"""Between the fingertips and the rim, and under the object."""
ABOVE_M = 0.11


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
    """The hand lines up with the bin, so that the object can go right into a corner and leave the rest free."""
    in_bin = pose_to_matrix({"position": bin_box["center"], "rotation": bin_box["orientation"]})
    box = pose_to_matrix({"position": target["center"], "rotation": target["orientation"]})
    turn = pose_to_matrix(grasp_pose)[:2, :2].T @ box[:2, :2]
    half_x, half_y = np.abs(turn) @ (target["extent"]["x"], target["extent"]["y"])

    points = packed["points"]
    x, y = in_bin[:2, :2].T @ (points.T[:2] - in_bin[:2, 3:])
    margin_m = WALL_MARGIN_M if is_simulated(ctx) else REAL_WALL_MARGIN_M
    spots_x = np.linspace(-1, 1, 7) * max(bin_box["extent"]["x"] - half_x - margin_m, 0)
    spots_y = np.linspace(-1, 1, 5) * max(bin_box["extent"]["y"] - half_y - margin_m, 0)
    # For each spot, how far each point would be from the object's footprint.
    gaps = np.maximum(abs(x - spots_x[:, None, None]) - half_x, abs(y - spots_y[:, None]) - half_y)
    column, row = np.unravel_index(gaps.min(axis=2, initial=1.0).argmax(), gaps.shape[:2])

    hang = grasp_pose["position"]["z"] - (target["center"]["z"] - target["extent"]["z"])
    over_all = points[:, 2].max(initial=bin_box["center"]["z"] + bin_box["extent"]["z"])
    over_spot = points[gaps[column, row] < 0.005, 2].max(initial=-np.inf)
    height = max(over_all, over_spot + hang) + CLEARANCE_M

    def at(z: float) -> Se3Pose:
        down = in_bin @ [[1, 0, 0, spots_x[column]], [0, -1, 0, spots_y[row]], [0, 0, -1, 0], [0, 0, 0, 1]]
        down[2, 3] = z
        return matrix_to_pose(down)

    return {"pose": at(height), "above": at(height + ABOVE_M)}
