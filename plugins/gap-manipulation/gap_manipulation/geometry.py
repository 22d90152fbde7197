"""Poses as 4 x 4 arrays, and points as rows. Most functions also take stacks of them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import ConvexHull, cKDTree  # type: ignore[import-untyped]
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_core.types import OrientedBoundingBox, Vec3, matrix_to_pose

Array: TypeAlias = NDArray[Any]

UP = np.array([0.0, 0.0, 1.0])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def vector(point: Vec3) -> Array:
    return np.array([point["x"], point["y"], point["z"]], float)


def vec3(values: Array) -> Vec3:
    x, y, z = map(float, values)
    return {"x": x, "y": y, "z": z}


def moved(pose: Array, points: Array) -> Array:
    return np.asarray(points @ pose[:3, :3].T + pose[:3, 3])


def frames(origin: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
    """Poses with these unit y and z axes."""
    origin, y, z = np.broadcast_arrays(origin, y, z)
    poses = np.zeros((*origin.shape[:-1], 4, 4))
    poses[..., :3, :], poses[..., 3, 3] = np.stack([np.cross(y, z), y, z, origin], axis=-1), 1
    return poses


def shifted(poses: Array, by: ArrayLike) -> Array:
    """Along the world's axes."""
    result = np.array(poses)
    result[..., :3, 3] += by
    return result


def backed_off(poses: Array, distance_m: float) -> Array:
    return shifted(poses, -distance_m * poses[..., :3, 2])


def turns(axis: ArrayLike, angles_rad: ArrayLike, pivot: ArrayLike = (0, 0, 0)) -> Array:
    """A transform for each angle about a line."""
    rotations = Rotation.from_rotvec(np.outer(np.asarray(angles_rad), np.asarray(axis))).as_matrix()
    return frames(pivot - rotations @ pivot, rotations[..., 1], rotations[..., 2])


def angles_between(poses: Array, others: Array) -> Array:
    cosines = ((poses[..., :3, :3] * others[..., :3, :3]).sum(axis=(-1, -2)) - 1) / 2
    return np.asarray(np.arccos(cosines.clip(-1, 1)))


def one_per_cell(values: Array, cell: ArrayLike) -> Array:
    """The index of the first row in each cell of a grid, in order."""
    cells = np.floor(values / cell).astype(np.int64)
    keys = cells @ 1009 ** np.arange(values.shape[1], dtype=np.int64)
    return np.sort(np.unique(keys, return_index=True)[1])


def near(points: Array, others: Array, within_m: float) -> Array:
    """Which points are that near to one of the others."""
    return np.asarray(np.isfinite(cKDTree(others).query(points, distance_upper_bound=within_m)[0]))


def within(points: Array, position: Array) -> bool:
    """Whether a position is inside the points' outline, seen from above."""
    sides = ConvexHull(points[:, :2], qhull_options="QJ").equations
    return bool((sides @ (*position[:2], 1) < 0).all())


def outline(points: Array) -> Array:
    """The corners of the footprint's convex hull, anticlockwise."""
    return np.asarray(points[ConvexHull(points[:, :2], qhull_options="QJ").vertices, :2])


def footprint_yaw(points: Array) -> float:
    """The direction of a side of the least rectangle round the points, seen from above."""
    corners = outline(points) @ [1, 1j]
    yaws = np.angle(corners - np.roll(corners, 1))
    turned = corners * np.exp(-1j * yaws[:, None])
    return float(yaws[(np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).argmin()])


def box_around(points: Array, pose: Array) -> OrientedBoundingBox:
    """Along the axes of `pose`."""
    local = moved(np.linalg.inv(pose), points)
    low, high = local.min(axis=0), local.max(axis=0)
    return {
        "center": vec3(moved(pose, (low + high) / 2)),
        "extent": vec3((high - low) / 2),
        "orientation": matrix_to_pose(pose)["rotation"],
    }
