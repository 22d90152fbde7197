"""Split what stands on the table into the tallest object that is not red, and all the rest."""

from typing import TypedDict

import numpy as np

from gap import NodeContext
from gap.errors import PerceptionFailed
from gap.types import CameraFrame, PointCloud

HEIGHTS_M = [0.01, 0.16]
"""Lower is the table's noise; higher is the arm."""
VIVID_SATURATION = 0.5
RED_WITHIN_DEG = 20
SAME_HUE_DEG = 10
"""No two objects share a hue, and shade does not change it."""


class Found(TypedDict):
    target: PointCloud
    obstacles: PointCloud


def run(ctx: NodeContext, cameras: list[CameraFrame]) -> Found:
    raised = ctx.tool("geometry.points_above_table", cameras=cameras, heights=HEIGHTS_M)["points"]
    points = raised["points"]
    red, green, blue = channels = raised["colors"].T
    hue_deg = np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue))
    vivid = np.ptp(channels, axis=0) > VIVID_SATURATION * channels.max(axis=0)
    allowed = vivid & (np.abs(hue_deg) > RED_WITHIN_DEG)
    if not allowed.any():
        raise PerceptionFailed("The cameras see nothing to pick up.")
    tallest_deg = hue_deg[allowed][points[allowed, 2].argmax()]
    own = allowed & (np.abs((hue_deg - tallest_deg + 180) % 360 - 180) < SAME_HUE_DEG)
    return {"target": {"points": points[own]}, "obstacles": {"points": points[~own]}}
