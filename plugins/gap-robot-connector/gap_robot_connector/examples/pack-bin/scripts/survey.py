"""Sort what the cameras see into the bin, the objects to pack, and the one to leave alone.

Among the pixels that stand above the table, a red one is forbidden, any other vivid one belongs to
an object, and the largest dull thing is the bin.
"""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage  # type: ignore[import-untyped]

from gap import NodeContext
from gap.errors import PerceptionFailed
from gap.types import CameraFrame, OrientedBoundingBox, PointCloud, pose_to_matrix

Points = NDArray[np.float32]

RED_WITHIN_DEG = 20
VIVID_SATURATION = 0.5
HEIGHTS_M = [0.01, 0.16]
"""Lower is the table's noise; higher is the arm."""
CELL_M = 0.005
LEAST_POINTS = 30
LEAST_BIN_M = 0.12


class Survey(TypedDict):
    objects: list[OrientedBoundingBox]
    bin_box: OrientedBoundingBox
    packed: PointCloud
    forbidden: PointCloud
    obstacles: PointCloud


def run(ctx: NodeContext, cameras: list[CameraFrame], x_range: list[float], y_range: list[float]) -> Survey:
    raised = ctx.tool(
        "geometry.points_above_table", cameras=cameras, heights=HEIGHTS_M, x_range=x_range, y_range=y_range
    )["points"]
    points = raised["points"]
    hue_deg, saturation = hue_and_saturation(raised["colors"])
    vivid = saturation > VIVID_SATURATION
    red = vivid & (np.abs(hue_deg) < RED_WITHIN_DEG)

    dull = clusters(points.compress(~vivid, axis=0))
    wide = [each for each in dull if min(np.ptp(each[:, 0]), np.ptp(each[:, 1])) > LEAST_BIN_M]
    if not wide:
        raise PerceptionFailed("The cameras see no bin on the table.")
    # Beside the bin's size a stray point is nothing, and a third of its many points outline it.
    bin_box = ctx.tool("geometry.compute_obb", points={"points": max(wide, key=len)[::3]})["obb"]
    frame = pose_to_matrix({"position": bin_box["center"], "rotation": bin_box["orientation"]})
    along, across = np.abs(frame[:2, :2].T @ (points.T[:2] - frame[:2, 3:]))
    in_bin = (along < bin_box["extent"]["x"]) & (across < bin_box["extent"]["y"])
    return {
        "objects": [box_around(ctx, cluster) for cluster in clusters(points[vivid & ~red & ~in_bin])],
        "bin_box": bin_box,
        "packed": {"points": points[vivid & in_bin]},
        "forbidden": {"points": points[red]},
        "obstacles": {"points": points},
    }


def hue_and_saturation(colours: Points) -> tuple[Points, Points]:
    """Hue in degrees either side of red, and saturation from 0 to 1. Shade changes neither."""
    red, green, blue = channels = colours.T.copy()
    hue_deg = np.degrees(np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue))
    return hue_deg, np.ptp(channels, axis=0) / np.maximum(channels.max(axis=0), 1 / 255)


def clusters(points: Points) -> list[Points]:
    """The groups of points whose footprints do not touch."""
    if not len(points):
        return []
    cells = tuple(((axis - axis.min()) / CELL_M).astype(int) for axis in points.T[:2])
    occupied = np.zeros([axis.max() + 1 for axis in cells], bool)
    occupied[cells] = True
    labels = ndimage.label(occupied, np.ones((3, 3)))[0][cells]
    large = np.flatnonzero(np.bincount(labels) >= LEAST_POINTS)
    return [points.compress(labels == label, axis=0) for label in large]


def box_around(ctx: NodeContext, points: Points) -> OrientedBoundingBox:
    fitted = ctx.tool("geometry.filter_and_compute_obb", points={"points": points}, eps=0.006, min_samples=4)
    box: OrientedBoundingBox = fitted["obb"]
    return box
