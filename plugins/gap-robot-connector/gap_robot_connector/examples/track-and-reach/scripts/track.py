"""Keep publishing where the green box is, until the run ends."""

from typing import Any

import numpy as np

from gap import NodeContext
from gap.types import CameraFrame, OrientedBoundingBox

LEAST_PIXELS = 30


def run(ctx: NodeContext, observations: Any, period_s: float) -> None:
    while True:
        observation = observations.latest()
        # The hand's pose in the same frame lets a reader tell whether this was seen since its last move.
        ctx.publish(
            {"box": green_box(ctx, observation["cameras"]), "hand": observation["arms"][0]["ee_pose"]}
        )
        ctx.cancel_token.wait(period_s)
        ctx.cancel_token.raise_if_set()


def green_box(ctx: NodeContext, cameras: list[CameraFrame]) -> OrientedBoundingBox | None:
    clouds = []
    for camera in cameras:
        red, green, blue = np.moveaxis(camera["rgb"], -1, 0)
        is_green = green // 2 > np.maximum(red, blue)
        if is_green.sum() >= LEAST_PIXELS:
            cloud = ctx.tool(
                "geometry.mask_to_world_points",
                mask=is_green * np.uint8(255),
                depth=camera["depth"],
                intrinsics=camera["intrinsics"],
                camera_pose=camera["pose"],
            )["points"]
            clouds.append(cloud["points"])
    if not clouds:
        return None
    fitted = ctx.tool("geometry.compute_obb", points={"points": np.concatenate(clouds)})
    box: OrientedBoundingBox = fitted["obb"]
    return box
