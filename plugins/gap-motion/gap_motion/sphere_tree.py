"""Spheres nested in larger ones, so that a check can pass over most of them."""

from __future__ import annotations

import numpy as np

from gap_motion import layout
from gap_motion.arrays import Array

_BRANCHES = 6


def sphere_tree(spheres: Array) -> layout.Table:
    """Each node is followed by those inside it. The leaves are `spheres`."""
    return np.array(_nodes(spheres, _middle(spheres, 60)), layout.SPHERE)


def _nodes(spheres: Array, center: Array) -> list[tuple[object, ...]]:
    if len(spheres) == 1:
        return [(spheres[0, :3], spheres[0, 3], 1, 0, 0)]
    if len(spheres) <= _BRANCHES:
        groups = list(spheres[:, None])
    else:
        groups = _halves(spheres)
        if len(spheres) > 3 * _BRANCHES:
            groups = [quarter for half in groups for quarter in _halves(half)]
    inside = [node for group in groups for node in _nodes(group, _middle(group, 0))]
    return [(center, _reaches(spheres, center).max(), len(inside) + 1, 0, 0), *inside]


def _halves(spheres: Array) -> list[Array]:
    ordered = spheres[np.argsort(spheres[:, np.ptp(spheres[:, :3], axis=0).argmax()], kind="stable")]
    return [ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]]


def _middle(spheres: Array, refinements: int) -> Array:
    """Near the middle of the smallest enclosing sphere: that of the bounding box, moved towards the farthest."""
    centers, radii = spheres[:, :3], spheres[:, 3:]
    tried: list[Array] = [((centers - radii).min(axis=0) + (centers + radii).max(axis=0)) / 2]
    for step in range(refinements):
        tried.append(tried[-1] + (centers[_reaches(spheres, tried[-1]).argmax()] - tried[-1]) / (step + 8))
    return min(tried[::6], key=lambda center: _reaches(spheres, center).max()) if refinements else tried[0]


def _reaches(spheres: Array, center: Array) -> Array:
    reaches: Array = np.linalg.norm(spheres[:, :3] - center, axis=1) + spheres[:, 3]
    return reaches
