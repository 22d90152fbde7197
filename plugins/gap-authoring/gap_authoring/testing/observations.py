"""Boxes on a table, ray-cast through a pinhole camera."""

from __future__ import annotations

import colorsys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_core.types import ArmState, CameraFrame, Observation, matrix_to_pose

Box = tuple[str, Sequence[float], Sequence[float]]
"""A name, a centre, and the full size along x, y and z."""

_TILT_RAD = np.radians(25)
_HALF_VIEW_RAD = np.radians(22)
"""Across the image's shorter side."""
_TABLE_RGB = (150, 150, 150)


def make_test_observation(
    objects: Iterable[Box] = (("cube", (0.5, 0, 0.02), (0.04, 0.04, 0.04)),),
    image_hw: tuple[int, int] = (120, 160),
) -> tuple[Observation, dict[str, dict[str, Any]]]:
    """An observation, and each box's `mask`, `center`, `size` and `color`, by its name.

    The table is the plane z = 0. The camera stands where it sees every box, and its depth has no noise.
    """
    boxes = list(objects)
    names = [name for name, _, _ in boxes]
    centres, sizes = (np.array([box[part] for box in boxes], float).reshape(len(boxes), 3) for part in (1, 2))
    if len(set(names)) < len(names) or not (sizes > 0).all():
        raise ValueError("Each box needs a name of its own, and sizes above zero.")
    lows, highs = centres - sizes / 2, centres + sizes / 2

    height, width = image_hw
    focal = min(image_hw) / 2 / np.tan(_HALF_VIEW_RAD)
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    pose = _camera_over(np.vstack([lows, highs]) if boxes else np.array([[0.5, 0, 0]]))
    rows, columns = np.indices(image_hw)
    # Each ray has length 1 along the camera's axis, so the distance along it is the depth.
    rays = (
        np.stack([columns, rows, np.ones(image_hw)], axis=-1) @ (pose[:3, :3] @ np.linalg.inv(intrinsics)).T
    )
    origin = pose[:3, 3]

    with np.errstate(divide="ignore", invalid="ignore"):
        depth = np.where(rays[..., 2] < 0, -origin[2] / rays[..., 2], np.inf)
        seen = np.full(image_hw, -1)
        for index, corners in enumerate(zip(lows, highs, strict=True)):
            crossings = [(corner - origin) / rays for corner in corners]
            enters, leaves = np.minimum(*crossings).max(axis=-1), np.maximum(*crossings).min(axis=-1)
            hit = (enters <= leaves) & (enters < depth)
            depth[hit], seen[hit] = enters[hit], index

    hues = np.arange(len(boxes)) / max(len(boxes), 1)
    colours = [tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.85, 0.9)) for hue in hues]
    camera: CameraFrame = {
        "name": "test",
        "rgb": np.array([*colours, _TABLE_RGB], np.uint8)[seen],
        "depth": np.nan_to_num(depth, posinf=0).astype(np.float32),
        "intrinsics": intrinsics,
        "pose": matrix_to_pose(pose),
    }
    truth = {
        name: {"mask": seen == index, "center": centres[index], "size": sizes[index], "color": colours[index]}
        for index, name in enumerate(names)
    }
    return {"cameras": [camera], "arms": [_resting_arm()]}, truth


def _camera_over(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    low, high = corners.min(axis=0), corners.max(axis=0)
    radius_m = max(1.1 * float(np.linalg.norm(high - low)) / 2, 0.15)
    right, forward = np.array([0, 1, 0]), np.array([-np.sin(_TILT_RAD), 0, -np.cos(_TILT_RAD)])
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([right, np.cross(forward, right), forward])
    pose[:3, 3] = (low + high) / 2 - forward * radius_m / np.sin(_HALF_VIEW_RAD)
    return pose


def _resting_arm() -> ArmState:
    return {
        "joint_state": {"positions": np.zeros(7)},
        "gripper_fraction": 1.0,
        "ee_pose": {
            "position": {"x": 0.3, "y": 0.0, "z": 0.5},
            "rotation": {"w": 0.0, "x": 1.0, "y": 0.0, "z": 0.0},
        },
    }
