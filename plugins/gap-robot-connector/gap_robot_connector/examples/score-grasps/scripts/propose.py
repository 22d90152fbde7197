"""Send a downward grasp at each of `count` yaws to be scored."""

import math
from typing import Any

from gap import NodeContext
from gap.types import PointCloud

DEPTH_M = 0.03


def run(ctx: NodeContext, target: PointCloud, count: int) -> dict[str, Any]:
    box = ctx.tool("geometry.compute_obb", points=target)["obb"]
    position = ctx.tool("geometry.top_down_grasp_from_obb", obb=box, z_offset=-DEPTH_M)["pose"]["position"]
    yaws = (math.pi * (index / count - 0.5) for index in range(count))
    rotations = ({"w": 0, "x": math.cos(yaw / 2), "y": math.sin(yaw / 2), "z": 0} for yaw in yaws)
    poses = ({"position": position, "rotation": rotation} for rotation in rotations)
    return {"route": [{"to": "score", "inputs": {"pose": pose}} for pose in poses]}
