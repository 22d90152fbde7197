"""Whether a skill did what it meant to, by the cameras and the gripper."""

from __future__ import annotations

import numpy as np

from gap_core.context import NodeContext
from gap_core.errors import PerceptionFailed, ValidationFailed
from gap_core.types import CameraFrame, pose_to_matrix
from gap_manipulation.carrying import Held
from gap_manipulation.finding import find
from gap_manipulation.geometry import Array, moved
from gap_manipulation.placements import Destination

_SEEN_THROUGH_M = 0.015
_MOST_SEEN_THROUGH = 0.15
_ASTRAY_M = 0.02


def check_placed(ctx: NodeContext, held: Held, rest: Array, destination: Destination) -> None:
    cameras = ctx.tool("robot.get_observation")["cameras"]
    if _share_seen_through(moved(rest, held["shape"]), cameras) < _MOST_SEEN_THROUGH:
        return
    try:
        position = find(ctx, held["same"], look_around=False)[0].position if held["same"] else None
    except PerceptionFailed:
        position = None
    if position is None:
        if destination.relation == "in":
            return  # The gripper held it until it was inside, where it has tipped over or is hidden.
        raise ValidationFailed(f"The cameras do not see the {held['item']} {destination}.")
    off_m = float(np.linalg.norm((position - rest[:3, 3])[:2]))
    if off_m > _ASTRAY_M + (destination.region()[1] if destination.relation == "in" else 0):
        raise ValidationFailed(f"The {held['item']} is {off_m * 100:.0f} cm from its place {destination}.")


def _share_seen_through(points: Array, cameras: list[CameraFrame]) -> float:
    """Of points where there should be a surface, the share that some camera sees past."""
    through = np.zeros(len(points), bool)
    for camera in cameras:
        local = moved(np.linalg.inv(pose_to_matrix(camera["pose"])), points)
        depth, ahead = camera["depth"], np.maximum(local[:, 2:], 1e-3)
        column, row = np.round(local @ np.asarray(camera["intrinsics"])[:2].T / ahead).astype(int).T
        inside = (column > 1) & (column < depth.shape[1] - 2) & (row > 1) & (row < depth.shape[0] - 2)
        inside &= local[:, 2] > 0.05
        around = [
            depth[row[inside] + down, column[inside] + right] for down in (-2, 0, 2) for right in (-2, 0, 2)
        ]
        through[inside] |= np.min(around, axis=0, initial=np.inf) > local[inside, 2] + _SEEN_THROUGH_M
    return float(through.mean())
