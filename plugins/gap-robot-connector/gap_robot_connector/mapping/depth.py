"""A depth image as evidence: where it shows surfaces, and which places it shows to be empty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, TypedDict

import attrs
import numpy as np
from numpy.typing import NDArray

from gap_core.types import Se3Pose, pose_to_matrix
from gap_robot_connector.arm import Array, Refused

Points: TypeAlias = NDArray[np.float32]
"""N x 3."""
Flags: TypeAlias = NDArray[np.bool_]

NO_POINTS: Points = np.empty((0, 3), np.float32)
_MOST_BLOCKS = 160 * 120
_NEAREST_M = 0.02


class DepthFrame(TypedDict):
    """The part of a `CameraFrame` that a look needs. Zero and NaN are no reading; infinity is nothing in range."""

    name: str
    depth: NDArray[np.float32]
    intrinsics: NDArray[np.float64]
    pose: Se3Pose


@attrs.frozen(eq=False)
class Look:
    """The frames of one moment, and the arm as it was then."""

    frames: Sequence[DepthFrame]
    joints: Array
    opening: float
    grip_goal: float | None = None
    """The opening that the gripper was last told to go to, if it has been told."""
    holding: bool = False


def block_size(height: int, width: int) -> int:
    """The side, in pixels, of the squares of an image from each of which the nearest reading is used."""
    return max(round((height * width / _MOST_BLOCKS) ** 0.5), 1)


def noise_m(depth_m: NDArray[np.float32]) -> NDArray[np.float32]:
    """The most that a reading is taken to be off. It grows with the square of the depth, as a stereo camera's does."""
    return np.float32(0.004) + np.float32(0.005) * depth_m**2


def moved(pose: Array, points: Points) -> Points:
    result: Points = points @ pose[:3, :3].T.astype(np.float32) + pose[:3, 3].astype(np.float32)
    return result


def relative_to(pose: Array, points: Points) -> Points:
    return moved(np.asarray(np.linalg.inv(pose), float), points)


@attrs.frozen(eq=False)
class View:
    """The space that one frame shows to be empty."""

    empty_to_m: NDArray[np.float32] | NDArray[np.float16]
    """For each block of pixels, the depth up to which nothing is there."""
    projection: Array
    """3 x 4: from a point of the world to its block's column and row, each times its depth, and that depth."""

    def shows_empty(self, points: Points) -> Flags:
        projection = self.projection.astype(np.float32)
        columns, rows, depths = projection[:, :3] @ points.T + projection[:, 3:]
        ahead = np.maximum(depths, _NEAREST_M)
        height, width = self.empty_to_m.shape
        # The image has a border of zeros, on which all that is out of view lands.
        columns = (columns / ahead + 1).clip(0, width - 1).astype(np.intp)
        rows = (rows / ahead + 1).clip(0, height - 1).astype(np.intp)
        empty: Flags = (depths > _NEAREST_M) & (depths < self.empty_to_m[rows, columns])
        return empty

    def rounded(self) -> View:
        """To keep: rounded down to 8 mm, the depths lose their noise and take little room in a snapshot."""
        return View((np.floor(self.empty_to_m * 128) / 128).astype(np.float16), self.projection)


@attrs.frozen(eq=False)
class Surfaces:
    """The points that frames show, in the world."""

    points: Points
    rays: Points
    """For each, the direction in which its camera looked."""
    noise_m: NDArray[np.float32]

    def __getitem__(self, chosen: Flags | NDArray[np.intp]) -> Surfaces:
        return Surfaces(self.points[chosen], self.rays[chosen], self.noise_m[chosen])

    def __add__(self, other: Surfaces) -> Surfaces:
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return Surfaces(*map(np.concatenate, pairs))


NO_SURFACES = Surfaces(NO_POINTS, NO_POINTS, np.empty(0, np.float32))


def read_frame(frame: DepthFrame, floor_z: float) -> tuple[View, Surfaces] | None:
    """What a frame shows, less the surfaces that are not clearly above `floor_z`. None if it has no reading."""
    depth, intrinsics, pose = _checked(frame)
    size = block_size(*depth.shape)
    nearest, rows, columns = _nearest_in_blocks(depth, size)
    if not nearest.any():
        return None
    # A pixel's centre is at whole coordinates, and a block begins at whole coordinates.
    to_blocks = np.array([[1 / size, 0, 0.5 / size], [0, 1 / size, 0.5 / size], [0, 0, 1]])
    view = View(_empty_depths(nearest), to_blocks @ intrinsics @ np.linalg.inv(pose)[:3])

    to_world = (pose[:3, :3] @ np.linalg.inv(intrinsics)).astype(np.float32)
    rises = to_world[2, 0] * columns + to_world[2, 1] * rows + to_world[2, 2]
    depths = np.where(nearest < 1e3, nearest, 0)
    found = (depths > 0) & (pose[2, 3] + depths * rises > floor_z + noise_m(depths))
    depths = depths[found]
    rays = np.column_stack([columns[found], rows[found], np.ones_like(depths)]) @ to_world.T
    points = rays * depths[:, None] + pose[:3, 3].astype(np.float32)
    return view, Surfaces(points, rays / np.linalg.norm(rays, axis=1, keepdims=True), noise_m(depths))


def _checked(frame: DepthFrame) -> tuple[NDArray[np.float32], Array, Array]:
    depth, intrinsics = np.asarray(frame["depth"]), np.asarray(frame["intrinsics"], float)
    if depth.size and (depth.ndim != 2 or depth.dtype.kind != "f"):
        raise Refused(
            f"The camera {frame['name']!r} gives depth as {depth.dtype} of shape {depth.shape}. "
            "It must be H x W floats, in metres."
        )
    if intrinsics.shape != (3, 3) or not (np.isfinite(intrinsics).all() and np.linalg.det(intrinsics) > 0):
        raise Refused(f"The camera {frame['name']!r} has no valid intrinsics. Calibrate it.")
    depth = depth.astype(np.float32, copy=False) if depth.size else np.zeros((1, 1), np.float32)
    return depth, intrinsics, pose_to_matrix(frame["pose"])


def _nearest_in_blocks(depth: NDArray[np.float32], size: int) -> tuple[NDArray[np.float32], ...]:
    """The nearest reading of each block, or 0, with its row and column. Thin things survive this, unlike a stride."""
    size = min(size, *depth.shape)
    height, width = depth.shape[0] // size, depth.shape[1] // size
    split = depth[: height * size, : width * size].reshape(height, size, width, size)
    blocks = split.transpose(1, 3, 0, 2).reshape(size * size, height, width)
    nearest, place = np.full((height, width), np.nan, np.float32), np.zeros((height, width), np.float32)
    for index, readings in enumerate(blocks):
        nearer = (readings > 0) & ~(readings >= nearest)
        nearest, place = np.where(nearer, readings, nearest), np.where(nearer, np.float32(index), place)
    rows, columns = np.indices((height, width), np.float32) * size
    down = np.floor(place / size)
    return np.fmax(nearest, 0), rows + down, columns + place - down * size


def _empty_depths(nearest: NDArray[np.float32]) -> NDArray[np.float32]:
    """A block is empty only as far as its neighbours are too, or an object's edge would be forgotten."""
    padded = np.pad(nearest, 1, mode="edge")
    rows = np.minimum(np.minimum(padded[:-2], padded[1:-1]), padded[2:])
    least = np.minimum(np.minimum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:]).clip(max=10)
    return np.pad(least - noise_m(least), 1)
