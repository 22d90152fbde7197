"""From the marked pixels of several views to one even cloud. Rows hold a point, its normal and its RGB."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares  # type: ignore[import-untyped]
from scipy.sparse import coo_array  # type: ignore[import-untyped]
from scipy.sparse.csgraph import connected_components  # type: ignore[import-untyped]
from scipy.spatial import ConvexHull, KDTree  # type: ignore[import-untyped]
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_catalogue.kernels import NORMAL, POINT, Array
from gap_catalogue.views import View, cells_of, moved

_FINEST_M = 0.004
_MOST_POINTS = 12_000
_BEYOND_M = 0.012


def clusters(points: Array, gap_m: float) -> Array:
    """A label for each point, which it shares with those that steps of up to `gap_m` lead to."""
    pairs = KDTree(points).query_pairs(gap_m, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(points),) * 2)
    labels: Array = connected_components(links, directed=False)[1]
    return labels


def fused(rows: Array) -> tuple[Array, float]:
    """An even cloud, and its spacing, which is coarser for large things."""
    even = thinned(rows, _FINEST_M)
    spacing_m = round(_FINEST_M * max(1.0, float(np.sqrt(len(even) / _MOST_POINTS))), 4)
    return thinned(rows, spacing_m) if spacing_m > _FINEST_M else even, spacing_m


def thinned(rows: Array, spacing_m: float) -> Array:
    """The means of patches. Normals count as distance, so that the two sides of a thin wall stay apart."""
    places = np.hstack([rows[:, POINT], 0.9 * spacing_m * rows[:, NORMAL]])
    cells = cells_of(rows[:, POINT], spacing_m / 2) * 31 + cells_of(rows[:, NORMAL] + 0.35, 0.7)
    _, first, cell_of, counts = np.unique(cells, return_index=True, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(cell_of, column) for column in rows.T])
    tree, free, patches = KDTree(places[first]), np.ones(len(first), bool), []
    for index in np.argsort(-counts, kind="stable"):
        if free[index]:
            near = tree.query_ball_point(tree.data[index], 0.8 * spacing_m)
            # A patch that is mostly others' is only their noise.
            if counts[near] @ free[near] > 0.2 * counts[near].sum():
                patches.append(sums[near].sum(axis=0) / counts[near].sum())
                free[near] = False
    even = np.array(patches)
    even[:, NORMAL] /= np.linalg.norm(even[:, NORMAL], axis=1, keepdims=True)
    return even


def upright_axis(rows: Array) -> Array:
    """The x and y of a round thing's axis: the centre of the circle that its outline from above follows."""
    outline = rows[ConvexHull(rows[:, :2], qhull_options="QJ").vertices, :2]
    circle = np.append((outline.min(axis=0) + outline.max(axis=0)) / 2, np.ptp(outline, axis=0).max() / 2)
    for scale_m in (0.005, 0.001):
        circle = least_squares(
            lambda each: np.linalg.norm(outline - each[:2], axis=1) - each[2],
            circle,
            loss="cauchy",
            f_scale=scale_m,
        ).x
    return circle[:2]


def spun(rows: Array) -> Array:
    """Copies of the rows all round the z axis."""
    turns = Rotation.from_rotvec(np.outer(np.arange(24) * np.pi / 12, (0, 0, 1))).as_matrix()
    return np.vstack(
        [np.hstack([rows[:, POINT] @ turn, rows[:, NORMAL] @ turn, rows[:, 6:]]) for turn in turns]
    )


def squared_yaw(normals: Array) -> float:
    """The least turn that squares a frame to a thing's upright faces, or 0 if it has none."""
    level = normals[:, 0] + 1j * normals[:, 1]
    fourfold = level[np.abs(level) > 0.5] ** 4
    if not len(fourfold) or abs(fourfold.mean()) < 0.25:
        return 0.0
    on_faces = np.abs(np.angle(fourfold / fourfold.mean())) < 0.5
    return float(np.angle(fourfold[on_faces].sum()) / 4)


def edges_of(rows: Array, pose: Array, views: Sequence[View]) -> tuple[Array, Array]:
    """The points at which a surface ends, each with a step along it into space that some view sees through."""
    rng, tree = np.random.default_rng(0), KDTree(rows[:, POINT])
    edges = np.tile(np.arange(len(rows)), 2)
    steps = np.cross(rows[edges, NORMAL], rng.normal(size=(len(edges), 3)))
    steps *= _BEYOND_M / np.linalg.norm(steps, axis=1, keepdims=True)
    places = rows[edges, POINT] + steps
    clear = (tree.query(places)[0] > _BEYOND_M / 2) & (places[:, 2] > _BEYOND_M / 2)
    clear &= np.any([view.project(moved(places, pose))[1] < -_BEYOND_M / 2 for view in views], axis=0)
    return edges[clear], steps[clear]
