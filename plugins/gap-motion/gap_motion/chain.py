"""A serial arm's joints, and its forward kinematics."""

from __future__ import annotations

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gap_motion import layout
from gap_motion.arrays import Array, checked


@attrs.frozen(eq=False)
class Chain:
    """Frame 0 is the world. Frame i + 1 is frame i, moved by `origins[i]`, then turned or slid along its z."""

    names: tuple[str, ...] = attrs.field(
        validator=[attrs.validators.min_len(1), attrs.validators.max_len(layout.LANES)]
    )
    origins: Array
    slides: NDArray[np.bool_]
    """Which joints slide. The others are hinges."""
    lower: Array
    upper: Array
    """The joints' limits, which are infinite where there are none."""
    tip: Array
    """The pose of the fingertips in the last frame."""

    def frames(self, path: ArrayLike) -> Array:
        """The pose of every frame for each row of joint positions: (rows, joints + 1, 4, 4)."""
        rows = checked("The path", path, -1, len(self.names))
        angles = np.where(self.slides, 0, rows)
        moves = np.tile(np.eye(4), (*rows.shape, 1, 1))
        moves[..., 0, 0] = moves[..., 1, 1] = np.cos(angles)
        moves[..., 1, 0] = np.sin(angles)
        moves[..., 0, 1] = -moves[..., 1, 0]
        moves[..., 2, 3] = rows - angles
        steps = self.origins @ moves
        frames = np.empty((len(rows), len(self.names) + 1, 4, 4))
        frames[:, 0] = np.eye(4)
        for joint in range(len(self.names)):
            frames[:, joint + 1] = frames[:, joint] @ steps[:, joint]
        return frames

    def fingertips(self, path: ArrayLike) -> Array:
        """The pose of the fingertips for each row of joint positions."""
        poses: Array = self.frames(path)[:, -1] @ self.tip
        return poses

    def bounds(self, around: ArrayLike = 0.0) -> tuple[Array, Array]:
        """The limits, but for a joint with more than a turn of travel, the one turn of it nearest to `around`."""
        wide = self.upper - self.lower > 2 * np.pi
        lower = np.where(wide, np.minimum(np.subtract(around, np.pi), self.upper - 2 * np.pi), -np.inf)
        lower = np.maximum(lower, self.lower)
        return lower, np.where(wide, lower + 2 * np.pi, self.upper)

    def random(self, count: int, rng: np.random.Generator) -> Array:
        """Rows of joint positions, spread evenly within `bounds`."""
        return rng.uniform(*self.bounds(), (count, len(self.names)))

    def records(self) -> layout.Table:
        records = layout.placed(self.origins)
        records["slides"], records["lower"], records["upper"] = self.slides, self.lower, self.upper
        return records
