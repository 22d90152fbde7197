"""The marks by which a teacher points things out. Pixels count from the top left, and views from 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from matplotlib.path import Path

from gap_catalogue.kernels import Array


@attrs.frozen
class Click:
    """On an item, it takes all that is joined to the pixel. On a part, it takes that smooth face."""

    view: int
    x: float
    y: float


@attrs.frozen
class Outline:
    """A polygon in a view. Two corners make a box."""

    view: int
    corners: Sequence[tuple[float, float]]

    def holds(self, pixels: Array) -> Array:
        corners = np.array(self.corners, float)
        if len(corners) == 2:
            return _between(pixels, corners)
        return Path(corners).contains_points(pixels)


@attrs.frozen
class Block:
    """Ranges in an item's own frame, in metres, as its picture shows them."""

    x: tuple[float, float] = (-np.inf, np.inf)
    y: tuple[float, float] = (-np.inf, np.inf)
    z: tuple[float, float] = (-np.inf, np.inf)

    def holds(self, points: Array) -> Array:
        return _between(points, np.array([self.x, self.y, self.z]).T)


Mark: TypeAlias = Click | Outline | Block


def _between(values: Array, corners: Array) -> Array:
    return np.asarray(((values >= corners.min(axis=0)) & (values <= corners.max(axis=0))).all(axis=1))
