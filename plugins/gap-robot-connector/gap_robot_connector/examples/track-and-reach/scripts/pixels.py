"""From chosen pixels to points in the world."""

import numpy as np
from numpy.typing import NDArray

from gap import NodeContext
from gap_core.types import CameraFrame


def world_points(ctx: NodeContext, camera: CameraFrame, chosen: NDArray[np.bool_]) -> NDArray[np.float32]:
    cloud = ctx.tool(
        "geometry.mask_to_world_points",
        mask=chosen * np.uint8(255),
        depth=camera["depth"],
        intrinsics=camera["intrinsics"],
        camera_pose=camera["pose"],
    )
    points: NDArray[np.float32] = cloud["points"]["points"]
    return points
