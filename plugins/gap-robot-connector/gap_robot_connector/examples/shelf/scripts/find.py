"""Find the green can and the lower of the blue boards, and give one pose for each. The wall is not our concern."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from gap import NodeContext
from gap.errors import PerceptionFailed
from gap.types import CameraFrame, Se3Pose, matrix_to_pose, pose_to_matrix

PITCH_RAD = 0.55
"""How far the hand points below level, so that it fits under the upper board."""
BELOW_TOP_M = 0.018
FROM_EDGE_M = 0.07
GAP_M = 0.002
LEAST_POINTS = 30
GREEN, BLUE = 1, 2


class Poses(TypedDict):
    grasp: Se3Pose
    place: Se3Pose


def run(ctx: NodeContext, cameras: list[CameraFrame]) -> Poses:
    found = ctx.tool("geometry.points_above_table", cameras=cameras, heights=[0.01, 0.6])
    can, boards = (of_colour(found["points"], *each) for each in ((GREEN, "can"), (BLUE, "shelf")))

    lid = can[can[:, 2] > np.percentile(can[:, 2], 95) - 0.004]
    centre = ctx.tool("geometry.filter_and_compute_obb", points={"points": lid}, eps=0.01, min_samples=4)[
        "obb"
    ]["center"]
    grasp_z = float(np.median(lid[:, 2])) - BELOW_TOP_M
    grasp = hand_at([centre["x"], centre["y"], grasp_z], [centre["x"], centre["y"]])

    box = ctx.tool("geometry.compute_obb", points={"points": boards})["obb"]
    frame = pose_to_matrix({"position": box["center"], "rotation": box["orientation"]})
    half_depth, across = min((box["extent"]["x"], 0), (box["extent"]["y"], 1))
    inward = frame[:2, across] * np.sign(frame[:2, across] @ frame[:2, 3])
    board_z = np.percentile(boards[boards[:, 2] < frame[2, 3], 2], 65)
    spot = frame[:2, 3] - inward * (half_depth - FROM_EDGE_M)
    return {"grasp": grasp, "place": hand_at([*spot, board_z + grasp_z - found["table_z"] + GAP_M], inward)}


def of_colour(cloud: dict[str, NDArray[np.float32]], channel: int, name: str) -> NDArray[np.float32]:
    colours = cloud["colors"]
    vivid = (colours.argmax(axis=1) == channel) & (colours.min(axis=1) < 0.5 * colours.max(axis=1))
    if vivid.sum() < LEAST_POINTS:
        raise PerceptionFailed(f"The cameras see no {name}.")
    points: NDArray[np.float32] = cloud["points"][vivid]
    return points


def hand_at(position: list[float], heading: list[float] | NDArray[np.float64]) -> Se3Pose:
    """The fingers close level, across the heading."""
    ahead = np.append(heading, 0) / np.linalg.norm(heading)
    z = np.cos(PITCH_RAD) * ahead - (0, 0, np.sin(PITCH_RAD))
    y = np.cross(ahead, (0, 0, 1))
    pose = np.eye(4)
    pose[:3] = np.column_stack([np.cross(y, z), y, z, position])
    return matrix_to_pose(pose)
