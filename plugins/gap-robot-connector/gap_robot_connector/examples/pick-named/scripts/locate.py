"""Turn the best believable detection into a box in the world.

The detector offers its best match even when the object is absent, and weighs shape above colour. So a
detection counts only if it stands on the table, fits the hand, and has the colour that the query names.
"""

import colorsys
import re
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree  # type: ignore[import-untyped]

from gap import NodeContext
from gap_core.errors import PerceptionFailed
from gap_core.types import BoundingBox2D, CameraFrame, OrientedBoundingBox

HEIGHTS_M = (0.01, 0.16)
"""Lower is the table's noise; higher is the arm."""
SAME_OBJECT_M = 0.025
WIDEST_M = 0.07
LEAST_POINTS = 30
HUES_DEG = {
    "red": (-20, 20),
    "orange": (20, 50),
    "yellow": (35, 75),
    "green": (75, 165),
    "teal": (150, 190),
    "cyan": (150, 190),
    "blue": (185, 250),
    "purple": (250, 320),
}


class Located(TypedDict):
    target: OrientedBoundingBox


def run(
    ctx: NodeContext, cameras: list[CameraFrame], detections: list[dict[str, Any]], query: str
) -> Located:
    """The detections are in the first camera's image. The others add the sides that it cannot see."""
    views = [world_points(ctx, camera) for camera in cameras]
    table_z = np.nanmedian(views[0][..., 2])
    raised = [
        (HEIGHTS_M[0] < view[..., 2] - table_z) & (view[..., 2] - table_z < HEIGHTS_M[1]) for view in views
    ]
    standing = np.concatenate([view[mask] for view, mask in zip(views, raised, strict=True)])

    for detection in detections:
        inside = raised[0] & box_mask(detection["box"], raised[0].shape)
        if inside.sum() < LEAST_POINTS or not has_named_colour(cameras[0]["rgb"][inside], query):
            continue
        distances = KDTree(views[0][inside][:, :2]).query(standing[:, :2])[0]
        cloud = {"points": standing[distances < SAME_OBJECT_M]}
        box = ctx.tool("geometry.filter_and_compute_obb", points=cloud, eps=0.006, min_samples=4)["obb"]
        if 2 * min(box["extent"]["x"], box["extent"]["y"]) < WIDEST_M:
            return {"target": box}
    raise PerceptionFailed(f"The camera sees no {query!r} that the hand could pick up.")


def world_points(ctx: NodeContext, camera: CameraFrame) -> NDArray[np.float32]:
    """The world point at each pixel, and NaN where there is no depth."""
    measured = np.isfinite(camera["depth"]) & (camera["depth"] > 0)
    points = np.full((*measured.shape, 3), np.nan, np.float32)
    points[measured] = ctx.tool(
        "geometry.mask_to_world_points",
        mask=measured * np.uint8(255),
        depth=camera["depth"],
        intrinsics=camera["intrinsics"],
        camera_pose=camera["pose"],
    )["points"]["points"]
    return points


def box_mask(box: BoundingBox2D, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    rows, columns = np.indices(shape)
    return np.asarray(
        (box["x1"] <= columns) & (columns <= box["x2"]) & (box["y1"] <= rows) & (rows <= box["y2"])
    )


def has_named_colour(pixels: NDArray[np.uint8], query: str) -> bool:
    hue_deg = 360 * colorsys.rgb_to_hsv(*np.median(pixels, axis=0) / 255)[0]
    named = [HUES_DEG[word] for word in re.findall(r"\w+", query.lower()) if word in HUES_DEG]
    return not named or any((hue_deg - low) % 360 <= high - low for low, high in named)
