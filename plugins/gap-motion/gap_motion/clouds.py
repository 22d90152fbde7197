"""Points as an obstacle: a tree of the boxes that bound them."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from gap_motion import layout
from gap_motion.arrays import Array

_FINEST_M = 0.001


class Cloud:
    """Points that the arm must keep away from. Making one takes milliseconds, and checkers can share it."""

    def __init__(
        self, points: ArrayLike, name: str = "cloud", *, radius_m: float = 0.0, cell_m: float = 0.01
    ) -> None:
        """`points` is (n, 3), and each is a ball of `radius_m`. Those that are NaN, infinite or 1 km away are dropped.

        The points in each cube of `cell_m` are replaced by the box that bounds them, so no point is ever missed.
        """
        from gap_motion.kernels.cells import bound_cells

        if not (cell_m >= _FINEST_M and 0 <= radius_m < np.inf):
            raise ValueError(
                f"cell_m is {cell_m} and radius_m is {radius_m}. Give at least {_FINEST_M} and 0."
            )
        self.name = name
        self.radius_m = radius_m
        points = layout.points(points)
        codes, bounds = np.empty(len(points), np.int64), np.empty((len(points), 6), np.float32)
        slots = np.zeros(1 << (len(points) * 5 // 4).bit_length(), np.int32)
        count = bound_cells(points, 1 / cell_m, slots, codes, bounds)
        order = np.argsort(codes[:count])
        self.tree = _tree(codes[order], bounds[order])
        """The root is the first row."""

    @property
    def points(self) -> Array:
        """The middle of each box, for drawing."""
        return np.array(self.tree["center"][self.tree["child"] == 0], float)


def _tree(codes: np.ndarray, bounds: np.ndarray) -> layout.Table:
    """A tree over cells that are sorted by Morton code, one level after another from the root."""
    low, high = bounds[:, :3], bounds[:, 3:]
    levels = [(low, high, np.empty(0, int))]
    while len(codes) > 1:
        codes = codes >> 1
        firsts = np.flatnonzero(np.diff(codes, prepend=-1))
        if len(firsts) <= max(0.4 * len(codes), 1):  # A level that merges little would only add steps.
            codes, low, high = (
                codes[firsts],
                np.minimum.reduceat(low, firsts),
                np.maximum.reduceat(high, firsts),
            )
            levels.append((low, high, firsts))
    tree = np.zeros(sum(len(level[0]) for level in levels), layout.CELL)
    tree["skip"] = np.arange(1, len(tree) + 1)
    tree["skip"][:1] = 0
    end = 0
    for low, high, firsts in reversed(levels):
        rows, end = tree[end : end + len(low)], end + len(low)
        rows["center"], rows["half"] = (low + high) / 2, (high - low) / 2
        if len(firsts):
            rows["child"] = end + firsts
    end = 0
    for (low, _, firsts), (below, _, _) in zip(levels[:0:-1], levels[-2::-1], strict=True):
        rows, end = tree[end : end + len(low)], end + len(low)
        tree["skip"][end + np.append(firsts[1:], len(below)) - 1] = rows["skip"]
    return tree
