"""Checks of the arrays that callers pass. Compiled code checks nothing, so all of them go through here."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]

LARGEST = 10_000
"""In metres or radians. It bounds the time that one edge can take to check."""


def checked(name: str, value: ArrayLike, *shape: int) -> Array:
    """A copy of `value` as finite floats of this shape, in which -1 is any length."""
    array = np.array(value, dtype=float, order="C")
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(want not in (-1, got) for want, got in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} has the shape {array.shape}. Give {str(shape).replace('-1', 'n')}.")
    if array.size and not np.abs(array).max() <= LARGEST:
        raise ValueError(
            f"{name} holds {array.flat[np.abs(array).argmax()]}. Give numbers within ±{LARGEST}."
        )
    return array


def checked_pose(value: ArrayLike) -> Array:
    """A rigid 4 x 4 transform, from one or from a position alone."""
    if np.shape(value) == (3,):
        pose = np.eye(4)
        pose[:3, 3] = checked("The position", value, 3)
        return pose
    pose = checked("The pose", value, 4, 4)
    if np.abs(pose[:3, :3].T @ pose[:3, :3] - np.eye(3)).max() > 1e-3:
        raise ValueError("The pose's upper left 3 x 3 is not a rotation. Give a rigid transform.")
    return pose


def transformed(pose: Array, points: Array) -> Array:
    moved: Array = points @ pose[:3, :3].T + pose[:3, 3]
    return moved
