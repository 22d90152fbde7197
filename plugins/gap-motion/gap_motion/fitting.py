"""Spheres that cover a convex solid, and stand out from it by little more than a tolerance."""

from __future__ import annotations

import itertools

import numpy as np

from gap_motion.arrays import Array, transformed
from gap_motion.shapes import Solid

_MOST_PATCHES = 4000
"""The tolerance grows until this many squares of its size would cover the surface."""
_SIDES = 24


def cover_solid(solid: Solid, tolerance_m: float) -> Array:
    *half, rounding, radius = solid.extent
    if rounding or half[0] or half[1] or not radius:
        spheres = cover_points(corners(solid), tolerance_m)
    else:
        # A row of spheres, each large enough to reach the surface halfway to the next.
        count = int(np.ceil(half[2] / np.sqrt(radius * tolerance_m))) + 1
        spheres = np.zeros((count, 4))
        spheres[:, 2] = np.linspace(-half[2], half[2], count)
        spheres[:, 3] = np.hypot(radius, half[2] / max(count - 1, 1))
    return np.column_stack([transformed(solid.pose, spheres[:, :3]), spheres[:, 3]])


def corners(solid: Solid) -> Array:
    """Points whose hull holds a box or a cylinder, in its own coordinates."""
    *half, rounding, _ = solid.extent
    angles = np.arange(_SIDES) * 2 * np.pi / _SIDES
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * rounding / np.cos(np.pi / _SIDES)
    points: Array = np.unique((_cube()[:, None] * half + ring).reshape(-1, 3), axis=0)
    return points


def around_unit_ball() -> Array:
    """Points whose hull holds the ball of radius 1."""
    heights, angles = np.linspace(-1, 1, 300), np.arange(300) * np.pi * (3 - np.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    return np.column_stack([rings * np.cos(angles), rings * np.sin(angles), heights]) * 1.02


def cover_points(points: Array, tolerance_m: float) -> Array:
    """Rows of x, y, z and radius that hold every point on the surface of the points' convex hull."""
    from scipy.spatial import ConvexHull, QhullError  # type: ignore[import-untyped]

    if not (len(points) and tolerance_m > 0):
        raise ValueError("Give at least one point, and a positive tolerance.")
    try:
        hull = ConvexHull(points)
    except QhullError:  # They are flat, or too few.
        hull = ConvexHull((points[:, None] + _cube() * tolerance_m / 20).reshape(-1, 3), qhull_options="QJ")
    tolerance_m = max(tolerance_m, np.sqrt(hull.area / _MOST_PATCHES))
    triangles = hull.points[hull.simplices]
    samples, normals = _samples(triangles, hull.equations[:, :3], tolerance_m)
    balls = _inscribed(samples, normals, hull.equations)
    # The rest of the tolerance is for what lies between the samples.
    balls[:, 3] += 0.8 * tolerance_m
    return _grown_over(triangles, _greedy_cover(samples, balls), tolerance_m)


def _cube() -> Array:
    return np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def _split(triangles: Array) -> Array:
    """Each triangle cut in two across its longest side: all the first halves, then all the second."""
    first = _sides(triangles).argmax(axis=1)
    a, b, c = (triangles[np.arange(len(triangles)), (first + each) % 3] for each in range(3))
    return np.concatenate([np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)])


def _sides(triangles: Array) -> Array:
    lengths: Array = np.linalg.norm(triangles - triangles[:, [1, 2, 0]], axis=2)
    return lengths


def _samples(triangles: Array, normals: Array, spacing_m: float) -> tuple[Array, Array]:
    """Points over the surface, with its corners and edges among them, and the normal at each."""
    found = [np.hstack([triangles.reshape(-1, 3), np.repeat(normals, 3, axis=0)])]
    while (large := _sides(triangles).max(axis=1) > spacing_m).any():
        triangles, normals = _split(triangles[large]), np.tile(normals[large], (2, 1))
        found.append(np.hstack([triangles[:, 1], normals])[: len(normals) // 2])
    rows = np.vstack(found)
    cells = np.floor((rows[:, :3] - rows[:, :3].min(axis=0)) / (spacing_m / 2)).astype(int)
    rows = rows[np.unique(cells @ [1 << 40, 1 << 20, 1], return_index=True)[1]]
    return rows[:, :3], rows[:, 3:]


def _inscribed(samples: Array, normals: Array, planes: Array) -> Array:
    """For each sample, the largest ball inside the hull that touches it."""
    radii = np.full(len(samples), np.inf)
    for some in np.array_split(planes, len(planes) // 256 + 1):
        depths, slopes = -(samples @ some[:, :3].T + some[:, 3]), 1 - normals @ some[:, :3].T
        # A ball may cross a plane by a hair, or the facets of a smooth surface would stop it at once.
        radii = np.minimum(radii, ((np.maximum(depths, 0) + 1e-4) / np.maximum(slopes, 1e-9)).min(axis=1))
    return np.column_stack([samples - normals * radii[:, None], radii])


def _squared_distances(points: Array, others: Array) -> Array:
    from scipy.spatial.distance import cdist  # type: ignore[import-untyped]

    squared: Array = cdist(points, others, "sqeuclidean")
    return squared


def _greedy_cover(samples: Array, balls: Array) -> Array:
    """Take the sample whose own ball is smallest, cover it with the ball that covers most others, and repeat."""
    order = np.argsort(balls[:, 3], kind="stable")
    samples, weights, chosen = samples[order], 1 / balls[order, 3] ** 2, []
    while len(samples):
        able = balls[_squared_distances(samples[:1], balls[:, :3])[0] <= balls[:, 3] ** 2]
        able = able[:: len(able) // 100 + 1]
        inside = _squared_distances(able[:, :3], samples) <= able[:, 3:] ** 2
        best = (inside @ weights).argmax()
        chosen.append(able[best])
        samples, weights = samples[~inside[best]], weights[~inside[best]]
    return np.array(chosen)


def _grown_over(triangles: Array, spheres: Array, tolerance_m: float) -> Array:
    """Grow the spheres until each piece of the surface lies within one of them."""
    from scipy.spatial.distance import cdist

    radii = spheres[:, 3].copy()
    while len(triangles):
        nearest = (cdist(triangles.mean(axis=1), spheres[:, :3]) - spheres[:, 3]).argmin(axis=1)
        needed = np.linalg.norm(triangles - spheres[nearest, None, :3], axis=2).max(axis=1)
        done = (needed < spheres[nearest, 3] + 0.2 * tolerance_m) | (
            _sides(triangles).max(axis=1) < tolerance_m / 3
        )
        np.maximum.at(radii, nearest[done], needed[done])
        triangles = _split(triangles[~done])
    return np.column_stack([spheres[:, :3], radii])
