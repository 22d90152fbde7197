"""Take the best of the grasps that are possible."""

from typing import Any, TypedDict

from gap import NodeContext
from gap.errors import PlanningFailed
from gap.types import Se3Pose, matrix_to_pose, pose_to_matrix

LIFT_M = 0.18


class Choice(TypedDict):
    pose: Se3Pose
    lifted: Se3Pose


def run(ctx: NodeContext, grasps: list[dict[str, Any]]) -> Choice:
    possible = [grasp for grasp in grasps if grasp["possible"]]
    if not possible:
        raise PlanningFailed(
            f"None of the {len(grasps)} grasps fits the object, clears the rest and is in reach."
        )
    pose = max(possible, key=lambda grasp: grasp["score"])["pose"]
    lifted = pose_to_matrix(pose)
    lifted[2, 3] += LIFT_M
    return {"pose": pose, "lifted": matrix_to_pose(lifted)}
