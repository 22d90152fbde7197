"""Make one move towards the box. The moves get shorter, so that the box moves less during each."""

import math
from typing import Any

from gap import NodeContext
from gap.types import Se3Pose, pose_to_matrix

HAND_TO_FINGERTIPS_M = 0.1034
STAGES = (
    # How far to the side of the box the fingertips may be, and how far over its top they then go.
    (math.inf, 0.08),
    (0.05, 0.015),
    (0.02, -0.03),
)
SAME_PLACE_M = 0.0005
WAIT_S = 0.1
MOST_VISITS = 200


def run(ctx: NodeContext, sighting: dict[str, Any]) -> dict[str, str]:
    hand, box = ctx.tool("robot.get_ee_pose")["pose"], sighting["box"]
    if ctx.visit >= MOST_VISITS:
        return {"route": "lost"}
    if math.dist(position(hand), position(sighting["hand"])) > SAME_PLACE_M:
        ctx.sleep(WAIT_S)  # The tracker has not yet seen a frame from after the last move.
        return {"route": "waiting"}
    if box is None:
        return {"route": "lost"}

    seen: Se3Pose = {"position": box["center"], "rotation": box["orientation"]}
    (x, y, z), (hand_x, hand_y, hand_z) = position(seen), position(hand)
    top = z + box["extent"]["z"]
    aside_m, over_m = math.hypot(x - hand_x, y - hand_y), hand_z - HAND_TO_FINGERTIPS_M - top
    # One stage at a time, and only when near enough for it.
    reached = sum(over_m < height + 0.005 for _, height in STAGES)
    height = [height for within_m, height in STAGES[: reached + 1] if aside_m < within_m][-1]
    # The box is square, so the nearest of its four yaws will do.
    turn = yaw(hand) + math.remainder(yaw(seen) - yaw(hand), math.pi / 2)
    rotation = {"w": 0, "x": math.cos(turn / 2), "y": math.sin(turn / 2), "z": 0}
    ctx.tool("robot.go_to_pose", pose={"position": {"x": x, "y": y, "z": top + height}, "rotation": rotation})
    return {"route": "there" if height < 0 else "following"}


def position(pose: Se3Pose) -> tuple[float, float, float]:
    return pose["position"]["x"], pose["position"]["y"], pose["position"]["z"]


def yaw(pose: Se3Pose) -> float:
    matrix = pose_to_matrix(pose)
    return math.atan2(matrix[1, 0], matrix[0, 0])
