"""From depth images to points."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import PerceptionFailed
from gap_core.types import PointCloud
from gap_geometry.arguments import Floats, Frame

Area: TypeAlias = tuple[list[float], list[float]]
"""The ranges of x and y."""

_TABLE_STRIDE = 31
"""Every so many pixels find the table as well as all of them, and sooner."""
_ON_TABLE_M = 0.01
_LEAST_ON_TABLE = 1 / 3


def unprojected(column: Any, row: Any, depth: Any, lens: Floats, to_world: Floats) -> list[Any]:
    """The x, y and z seen at pixels, or as many as `to_world` has rows. Arrays among the first three broadcast."""
    (fx, skew, cx), (_, fy, cy), _ = lens.tolist()
    # Taking the centre off first is exact, so that single precision loses nothing to cancellation.
    right, down = column - cx, row - cy
    with np.errstate(invalid="ignore", over="ignore"):
        return [
            (a / fx * right + ((b - a * skew / fx) / fy * down + c)) * depth + shift
            for a, b, c, shift in to_world[:3].tolist()
        ]


def points_seen(
    depths: Floats, chosen: NDArray[np.bool_] | bool, lens: Floats, to_world: Floats
) -> PointCloud:
    kept = _is_measured(depths) & chosen
    return {"points": np.stack([image[kept] for image in _images(depths, lens, to_world)], axis=-1)}


def table_height(frames: list[Frame], area: Area) -> float:
    """The median height in the area, if a level surface is really there."""
    samples = [_cloud_at(frame, np.arange(0, frame.depths.size, _TABLE_STRIDE), area) for frame in frames]
    heights = np.sort(np.concatenate([sample["points"][:, 2] for sample in samples]))
    if len(heights):
        median = heights[len(heights) // 2]
        if np.mean(np.abs(heights - median) < _ON_TABLE_M) >= _LEAST_ON_TABLE:
            return float(median)
    raise PerceptionFailed(
        "The cameras see no level table. Check their depth and poses, and narrow x_range and y_range to it."
    )


def cloud_between(frame: Frame, low_z: float, high_z: float, area: Area) -> PointCloud:
    (z,) = _images(frame.depths, frame.lens, frame.to_world[2:3])
    return _cloud_at(frame, np.flatnonzero((low_z < z) & (z < high_z)), area)


def _cloud_at(frame: Frame, pixels: NDArray[np.intp], area: Area) -> PointCloud:
    """The coloured points at these flat indices, less those with no depth or outside the area."""
    (x_low, x_high), (y_low, y_high) = area
    rows, depths = pixels // frame.depths.shape[1], frame.depths.take(pixels)
    columns = pixels - rows * frame.depths.shape[1]
    x, y, z = unprojected(
        columns.astype(np.float32), rows.astype(np.float32), depths, frame.lens, frame.to_world
    )
    kept = _is_measured(depths) & (x_low < x) & (x < x_high) & (y_low < y) & (y < y_high)
    return {
        "points": np.stack([x[kept], y[kept], z[kept]], axis=-1),
        "colors": frame.rgb.reshape(-1, 3).take(pixels[kept], axis=0) / np.float32(255),
    }


def _images(depths: Floats, lens: Floats, to_world: Floats) -> list[Floats]:
    rows, columns = (np.arange(count, dtype=np.float32) for count in depths.shape)
    return unprojected(columns, rows[:, None], depths, lens, to_world)


def _is_measured(depths: Floats) -> NDArray[np.bool_]:
    return (depths > 0) & (depths < np.inf)
