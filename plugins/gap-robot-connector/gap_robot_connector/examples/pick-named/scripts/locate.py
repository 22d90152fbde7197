"""Turn the best believable detection into a box in the world.

The detector offers its best match even when the object is absent. So a detection counts only if it stands on
the table, fits the hand, and has the colour and the shape that the query names.
"""

import re
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree  # type: ignore[import-untyped]

from gap import NodeContext
from gap.errors import PerceptionFailed
from gap.types import BoundingBox2D, CameraFrame, OrientedBoundingBox, pose_to_matrix

from .looks import has_named_colour, has_named_shape

HEIGHTS_M = [0.01, 0.16]
"""Lower is the table's noise; higher is the arm."""
SAME_OBJECT_M = 0.025
WIDEST_M = 0.07
LEAST_POINTS = 30


class Located(TypedDict):
    target: OrientedBoundingBox


def run(
    ctx: NodeContext, cameras: list[CameraFrame], detections: list[dict[str, Any]], query: str
) -> Located:
    """The detections are in the first camera's image. The others add the sides that it cannot see."""
    words = re.findall(r"\w+", query.lower())
    seen = ctx.tool("geometry.points_above_table", cameras=cameras[:1], heights=HEIGHTS_M)["points"]
    whole = ctx.tool("geometry.points_above_table", cameras=cameras, heights=HEIGHTS_M)
    standing = whole["points"]["points"]

    for detection in detections:
        inside = in_box(seen["points"], cameras[0], detection["box"])
        if inside.sum() < LEAST_POINTS or not has_named_colour(seen["colors"][inside], words):
            continue
        distances = KDTree(seen["points"][inside, :2]).query(standing[:, :2])[0]
        own = {"points": standing[distances < SAME_OBJECT_M]}
        cloud = ctx.tool("geometry.filter_noise", points=own, eps=0.006, min_samples=4)["points"]
        box = ctx.tool("geometry.compute_obb", points=cloud)["obb"]
        fits_the_hand = 2 * min(box["extent"]["x"], box["extent"]["y"]) < WIDEST_M
        if fits_the_hand and has_named_shape(cloud["points"], box, whole["table_z"], words):
            return {"target": box}
    raise PerceptionFailed(f"The camera sees no {query!r} that the hand could pick up.")


def in_box(points: NDArray[np.float32], camera: CameraFrame, box: BoundingBox2D) -> NDArray[np.bool_]:
    pose = pose_to_matrix(camera["pose"])
    x, y, z = camera["intrinsics"] @ pose[:3, :3].T @ (points.T - pose[:3, 3:])
    return np.asarray(
        (box["x1"] <= x / z) & (x / z <= box["x2"]) & (box["y1"] <= y / z) & (y / z <= box["y2"])
    )
