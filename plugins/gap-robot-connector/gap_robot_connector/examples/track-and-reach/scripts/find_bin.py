"""Find where to let go: over the middle of the bin, whose rim is all that stands at that height but the arm."""

from typing import TypedDict

from gap import NodeContext
from gap.errors import PerceptionFailed
from gap.types import CameraFrame, Se3Pose

RIM_HEIGHTS_M = [0.063, 0.1]
"""Lower is the box on the conveyor."""
BEYOND_BASE_M = [0.22, 0.9]
LEAST_POINTS = 30
CLEARANCE_M = 0.02


class Bin(TypedDict):
    drop_pose: Se3Pose


def run(ctx: NodeContext, camera: CameraFrame) -> Bin:
    rim = ctx.tool(
        "geometry.points_above_table", cameras=[camera], heights=RIM_HEIGHTS_M, x_range=BEYOND_BASE_M
    )
    if len(rim["points"]["points"]) < LEAST_POINTS:
        raise PerceptionFailed("The camera sees no bin on the table.")
    box = ctx.tool("geometry.compute_obb", points=rim["points"])["obb"]
    height = box["center"]["z"] + box["extent"]["z"] + CLEARANCE_M
    return {
        "drop_pose": {
            "position": {"x": box["center"]["x"], "y": box["center"]["y"], "z": height},
            "rotation": {"w": 0, "x": 1, "y": 0, "z": 0},
        }
    }
