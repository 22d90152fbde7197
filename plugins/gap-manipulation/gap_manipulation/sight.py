"""Comparing where a shape should be with what depth cameras see."""

from __future__ import annotations

import numpy as np

from gap_core.types import CameraFrame, pose_to_matrix
from gap_manipulation.geometry import Array, moved, one_per_cell, turns

_TOLERANCE_M = 0.012
_SWINGS_RAD = np.radians(np.arange(-80, 81, 8))


def agreement(points: Array, cameras: list[CameraFrame]) -> tuple[float, float]:
    """The share of the points at which some camera sees a surface, and the share that some camera sees past."""
    met, passed = np.zeros((2, len(points)), bool)
    for camera in cameras:
        local, depth = moved(np.linalg.inv(pose_to_matrix(camera["pose"])), points), camera["depth"]
        pixels = local @ np.asarray(camera["intrinsics"])[:2].T / np.maximum(local[:, 2:], 1e-3)
        inside = ((pixels > 2) & (pixels < np.array(depth.shape[::-1]) - 3)).all(axis=1) & (
            local[:, 2] > 0.05
        )
        column, row = np.round(pixels[inside]).astype(int).T
        around = [depth[row + down, column + right] for down in (-2, 0, 2) for right in (-2, 0, 2)]
        met[inside] |= np.abs(depth[row, column] - local[inside, 2]) < _TOLERANCE_M / 2
        passed[inside] |= np.min(around, axis=0, initial=np.inf) > local[inside, 2] + _TOLERANCE_M
    return float(met.mean()), float(passed.mean())


def swing_in_hand(points: Array, fingertips: Array, cameras: list[CameraFrame]) -> Array:
    """How a held object has turned from where its `points` should be, as a transform of the world."""
    points = points[one_per_cell(points, 0.008)]
    swings = np.concatenate([turns(axis, _SWINGS_RAD, fingertips[:3, 3]) for axis in fingertips[:3, :2].T])
    scores = [np.subtract(*agreement(moved(swing, points), cameras)) for swing in swings]
    return np.asarray(swings[np.argmax(scores - 0.1 * np.abs(np.tile(_SWINGS_RAD, 2)))])
