"""A serial arm's joints, and its forward kinematics."""

from __future__ import annotations

import functools
import itertools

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

    def frames(self, joints: ArrayLike) -> Array:
        """The pose of every frame, for one set of joint positions or for each row of them."""
        rows = checked("The array of joint positions", joints, *np.shape(joints)[:-1], len(self.names))
        steps = itertools.accumulate(self._steps(rows.reshape(-1, len(self.names))), np.matmul)
        frames = np.stack(np.broadcast_arrays(np.eye(4), *steps), axis=1)
        return frames.reshape(*rows.shape[:-1], -1, 4, 4)

    def fingertips(self, path: ArrayLike) -> Array:
        """The pose of the fingertips for each row of joint positions."""
        rows = checked("The path", path, -1, len(self.names))
        poses: Array = functools.reduce(np.matmul, self._steps(rows)) @ self.tip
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

    def _steps(self, rows: Array) -> Array:
        """For each joint and row, the pose of the joint's frame in the one before."""
        weights = np.ones((*rows.T.shape, 4))
        weights[..., 1], weights[..., 2], weights[..., 3] = np.cos(rows.T), np.sin(rows.T), rows.T
        steps: Array = weights @ self._terms
        return steps.reshape(*rows.T.shape, 4, 4)

    @functools.cached_property
    def _terms(self) -> Array:
        """A step is a sum of four matrices, times 1 and the cosine, sine and value of the joint's position."""
        hinge, slide = np.zeros((2, 4, 4, 4))
        hinge[0], hinge[1] = np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0])
        hinge[2, :2, :2] = [[0, -1], [1, 0]]
        slide[0], slide[3, 2, 3] = np.eye(4), 1
        terms: Array = self.origins[:, None] @ np.where(self.slides[:, None, None, None], slide, hinge)
        return terms.reshape(-1, 4, 16)
