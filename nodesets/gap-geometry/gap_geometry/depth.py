"""From depth images to points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import PerceptionFailed
from gap_geometry.arguments import Floats

_TABLE_SAMPLE = 16
"""Every so many points find the table as well as all of them, and sooner."""
_ON_TABLE_M = 0.01
_LEAST_ON_TABLE = 1 / 3


def unprojected(column: Any, row: Any, depth: Any, lens: Floats, to_world: Floats) -> list[Any]:
    """The x, y and z seen at pixels. The first three are numbers, or arrays that broadcast."""
    from_pixels = np.eye(4)
    from_pixels[:2, :2] = np.linalg.inv(lens[:2, :2])
    # Taking the centre off first is exact, so that single precision loses nothing to cancellation.
    right, down = column - lens[0, 2].item(), row - lens[1, 2].item()
    rows = (to_world @ from_pixels)[:3].tolist()
    return [(a * right + (b * down + c)) * depth + shift for a, b, c, shift in rows]


def world_images(depths: Floats, lens: Floats, to_world: Floats) -> tuple[list[Floats], NDArray[np.bool_]]:
    """An image each of x, y and z, and which pixels have a depth."""
    rows, columns = (np.arange(count, dtype=np.float32) for count in depths.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        return unprojected(columns, rows[:, None], depths, lens, to_world), (depths > 0) & (depths < np.inf)


def points_at(images: list[Floats], chosen: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.stack([image[chosen] for image in images], axis=-1)


def table_height(heights: list[Floats]) -> float:
    """The median of the heights that each camera saw, if a level surface is really there."""
    sample = np.concatenate([each[::_TABLE_SAMPLE] for each in heights])
    if len(sample):
        median = np.partition(sample, len(sample) // 2)[len(sample) // 2]
        if np.mean(np.abs(sample - median) < _ON_TABLE_M) >= _LEAST_ON_TABLE:
            return float(median)
    raise PerceptionFailed(
        "The cameras see no level table. Check their depth and poses, and narrow x_range and y_range to it."
    )
