"""Fits an upright box to points, and finds how a hand should turn to hold one."""

import math

import numpy as np

from gap_core.types import OrientedBoundingBox, Vec3
from gap_geometry.arguments import Floats

_SAME_AREA = 1.01
_SAME_WIDTH = 1.05


def vec3(x: float, y: float, z: float) -> Vec3:
    return {"x": float(x), "y": float(y), "z": float(z)}


def upright_box(points: Floats) -> OrientedBoundingBox:
    x, y, z = np.ascontiguousarray(points.T, float)
    yaw = math.remainder(_tightest_yaw(_outer(x, y)), math.pi / 2)
    cos, sin = math.cos(yaw), math.sin(yaw)
    local = np.array([cos * x + sin * y, cos * y - sin * x, z])
    low, high = local.min(axis=1), local.max(axis=1)
    along, across, height = (low + high) / 2
    return {
        "center": vec3(cos * along - sin * across, sin * along + cos * across, height),
        "extent": vec3(*(high - low) / 2),
        "orientation": {"w": math.cos(yaw / 2), "x": 0.0, "y": 0.0, "z": math.sin(yaw / 2)},
    }


def _outer(x: Floats, y: Floats) -> Floats:
    """The points that can lie on the hull, measured from the first of them.

    Most of a cloud lies inside the quadrilateral of four extreme points, and Qhull is slow to rule those out.
    """
    corners = [(x + y).argmax(), (y - x).argmax(), (x + y).argmin(), (y - x).argmin()]
    inside = np.ones(len(x), bool)
    for a, b in zip(corners, np.roll(corners, -1), strict=True):
        inside &= (x[b] - x[a]) * (y - y[a]) > (y[b] - y[a]) * (x - x[a])
    outer = np.column_stack([x[~inside], y[~inside]])
    return np.asarray(outer - outer[0])


def _tightest_yaw(xy: Floats) -> float:
    """Rotating calipers: the smallest rectangle lies along an edge of the hull. `xy` starts at the origin."""
    from scipy.spatial import ConvexHull, QhullError  # type: ignore[import-untyped]

    try:
        corners = xy[ConvexHull(xy).vertices] @ [1, 1j]
    except QhullError:  # Seen from above, the points are a line or a dot.
        x, y = xy[np.abs(xy).sum(axis=1).argmax()]
        return math.atan2(y, x)
    headings = np.angle(np.roll(corners, -1) - corners)
    order = headings.argsort()
    corners, headings = corners[order], headings[order]

    def reach(turn: float) -> Floats:
        """How far the hull extends to the right of each heading plus `turn`."""
        turned = np.exp(1j * (headings + turn))
        farthest = corners[np.searchsorted(headings, np.angle(turned)) % len(corners)]
        return np.asarray(-(farthest / turned).imag)

    widths, lengths = reach(0) + reach(math.pi), reach(math.pi / 2) + reach(-math.pi / 2)
    areas = widths * lengths
    # Two faces of a box make a right triangle, whose long side gives the same area but a longer outline.
    tight = areas <= max(areas.min(), 0) * _SAME_AREA
    return float(headings[np.where(tight, widths + lengths, np.inf).argmin()])


def bottom_and_top(matrix: Floats, half_sizes: Floats) -> tuple[float, float]:
    half_height = np.abs(matrix[2, :3]) @ half_sizes
    return float(matrix[2, 3] - half_height), float(matrix[2, 3] + half_height)


def grasp_yaws(matrix: Floats, half_sizes: Floats) -> list[float]:
    """The yaws at which a downward hand's y axis crosses the box's narrow side, smallest turn first."""
    level_axes = np.abs(matrix[2, :3]).argsort()[:2]
    yaws = np.arctan2(matrix[1, level_axes], matrix[0, level_axes])
    closing = np.column_stack([-np.sin(yaws), np.cos(yaws)])
    widths = np.abs(closing @ matrix[:2, :3]) @ half_sizes
    narrow = yaws[widths <= widths.min() * _SAME_WIDTH]
    return sorted((math.remainder(yaw + flip, math.tau) for yaw in narrow for flip in (0, math.pi)), key=abs)
