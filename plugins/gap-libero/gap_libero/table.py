"""The table's height, from a depth frame. It differs between LIBERO's scenes."""

from __future__ import annotations

import numpy as np

from gap_core.types import pose_to_matrix
from gap_robot_connector.arm import Refused
from gap_robot_connector.mapping.depth import DepthFrame

_REACH_M = 0.9
_LEVEL_M = 0.004


def table_height(frame: DepthFrame) -> float:
    """The height at which the frame shows the most surface within the arm's reach."""
    rows, columns = np.nonzero(np.isfinite(frame["depth"]) & (frame["depth"] > 0))
    rays = np.column_stack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(frame["intrinsics"]).T
    pose = pose_to_matrix(frame["pose"])
    points = (rays * frame["depth"][rows, columns, None]) @ pose[:3, :3].T + pose[:3, 3]
    heights = np.sort(points[np.linalg.norm(points, axis=1) < _REACH_M, 2])
    if not len(heights):
        raise Refused(
            f"The camera {frame['name']!r} sees no table. Check that GL draws, with MUJOCO_GL=osmesa."
        )
    ends = np.searchsorted(heights, heights + _LEVEL_M)
    first = int((ends - np.arange(len(heights))).argmax())
    return round(float(np.median(heights[first : ends[first]])), 4)
