"""Which of an arm's links need checking against each other."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from gap_motion.arm import Link
from gap_motion.arrays import Array, transformed
from gap_motion.chain import Chain

_SAMPLES, _CLOSE_SAMPLES = 2000, 15
_NEVER_M = 0.05
"""Links that stay this far apart in every sample cannot meet."""


def gaps(spheres: Array, others: Array) -> Array:
    """The distance from each of some spheres to each of some others; negative where they overlap."""
    offsets = spheres[:, None, :3] - others[:, :3]
    distances: Array = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets)) - spheres[:, 3:] - others[:, 3]
    return distances


def pairs_that_can_hit(
    chain: Chain, links: Sequence[Link], excluded: Collection[set[str]]
) -> tuple[tuple[str, str], ...]:
    """Left out are links on the two sides of one joint, those that never come near, and those that mostly overlap."""
    frames = chain.frames(chain.random(_SAMPLES, np.random.default_rng(0)))
    poses = {link: frames[:, link.frame] @ link.pose(1) for link in links}
    middles = {link: poses[link][:, :3] @ [*link.tree[0]["center"], 1] for link in links}

    def placed(link: Link, sample: int) -> Array:
        return np.column_stack([transformed(poses[link][sample], link.spheres[:, :3]), link.spheres[:, 3]])

    pairs = []
    for link, other in itertools.combinations(links, 2):
        if abs(link.frame - other.frame) < 2 or {link.name, other.name} in excluded:
            continue
        apart = (
            np.linalg.norm(middles[link] - middles[other], axis=1)
            - link.tree[0]["radius"]
            - other.tree[0]["radius"]
        )
        if apart.min() > _NEVER_M:
            continue
        if np.median(apart) < 0:
            close = [gaps(placed(link, each), placed(other, each)).min() for each in range(_CLOSE_SAMPLES)]
            if np.mean(np.less(close, 0)) > 0.8:
                continue
        pairs.append((link.name, other.name))
    return tuple(pairs)
