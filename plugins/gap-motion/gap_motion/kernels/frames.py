"""Forward kinematics of LANES configurations at once."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from gap_motion.kernels.compiling import inlined
from gap_motion.kernels.vectors import Lanes, Pointer, Points, load, points
from gap_motion.layout import LANES, Table

Frame: TypeAlias = tuple[Points, Points, Points, Points]
"""The x, y and z axes, and the position."""

BLOCK = LANES * LANES
"""The numbers in a block of configurations: a row for each joint, and a lane for each configuration."""
FRAMES = LANES + 1


@inlined
def _sine(turns: Lanes) -> Lanes:
    """To float32's precision, by a polynomial over the quarter turn to each side of zero."""
    x = turns - math.floor(turns + 0.5)
    x = max(min(x, 0.5 - x), -0.5 - x)
    x2 = x * x
    return x * (6.28318516 + x2 * (-41.3416551 + x2 * (81.6010041 + x2 * (-76.5497823 + x2 * 39.5367061))))


@inlined
def turned(frame: Frame, vector: Any) -> Points:
    return frame[0] * vector[0] + frame[1] * vector[1] + frame[2] * vector[2]


@inlined
def place_frames(joints: Table, block: Pointer, frames: Pointer) -> None:
    """Fill in the world's frame, and one for each joint."""
    frame = frames[0] = (points(1, 0, 0), points(0, 1, 0), points(0, 0, 1), points(0, 0, 0))
    for index in range(len(joints)):
        axes, position = joints[index].origin, load(block, index)
        x, y, z = turned(frame, axes[0]), turned(frame, axes[1]), turned(frame, axes[2])
        origin = frame[3] + turned(frame, axes[3])
        if joints[index].slides:
            frame = (x, y, z, origin + z * position)
        else:
            turns = position * (0.5 / math.pi)
            sine, cosine = _sine(turns), _sine(turns + 0.25)
            frame = (x * cosine + y * sine, y * cosine - x * sine, z, origin)
        frames[index + 1] = frame


@inlined
def blank_frame() -> Frame:
    origin = points(0, 0, 0)
    return origin, origin, origin, origin
