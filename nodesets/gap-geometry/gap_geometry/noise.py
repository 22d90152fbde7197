"""DBSCAN's noise, found without listing every pair of neighbours or forming the clusters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree  # type: ignore[import-untyped]

from gap_geometry.arguments import Floats

_NEIGHBOURS_AT_ONCE = 1 << 19
_WIDEST_WINDOW = 32
_WORTH_THREADS = 10_000
_CELL_HASH = np.array([1, 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F])


def is_noise(points: Floats, eps: float, min_samples: int) -> NDArray[np.bool_]:
    """Which points have no core point within `eps`. A core has `min_samples` there, itself included."""
    tree = KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
    reach = eps * (1 + 1e-9)  # The tree's bound is exclusive, and DBSCAN's is not.
    core, kept = np.zeros((2, len(points)), bool)
    order = tree.indices
    core[order], kept[order] = _plainly_dense(points.take(order, axis=0), eps, min_samples)
    doubtful, points, asked = order[~kept[order]], tree.data, core.copy()

    def is_core(indices: NDArray[np.intp]) -> NDArray[np.bool_]:
        wanted = np.zeros_like(asked)
        wanted[indices] = True
        new = np.flatnonzero(wanted & ~asked)
        workers = -1 if len(new) > _WORTH_THREADS else 1
        distances, _ = tree.query(points[new], [min_samples], distance_upper_bound=reach, workers=workers)
        asked[new], core[new] = True, distances[:, 0] <= eps
        return core[indices]

    # One core point vouches for all around it, so ask about one point in each cell of a grid. The finer
    # grid's cells are less than eps across, which leaves no dense clump for the search that follows.
    for side in (eps * 1.25, eps / 2):
        members = points.take(doubtful, axis=0)
        leaders = doubtful[_cell_leaders(members, side)]
        offsets = members - points.take(leaders, axis=0)
        near = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) <= eps
        doubtful = doubtful[~(near & is_core(leaders))]
    doubtful = doubtful[~is_core(doubtful)]

    # The rest have fewer than min_samples neighbours each, few enough to list.
    noise = np.zeros(len(points), bool)
    noise[doubtful] = True
    if core.any():
        for batch in np.array_split(doubtful, 1 + len(doubtful) * min_samples // _NEIGHBOURS_AT_ONCE):
            distances, neighbours = tree.query(
                points[batch], range(1, min_samples + 1), distance_upper_bound=reach
            )
            rows, columns = np.nonzero(distances <= eps)
            noise[batch[rows[is_core(neighbours[rows, columns])]]] = False
    return noise


def _plainly_dense(
    points: Floats, eps: float, min_samples: int
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which points are sure to be cores, and which to be near one, from those beside them in the array.

    In a tree's order those are mostly neighbours in space too, and far cheaper to look at than to search for.
    """
    xyz = np.ascontiguousarray(points.T)
    counts, near = np.ones(len(points), np.int16), {}
    with np.errstate(over="ignore"):
        bound = np.float32(0.9999 * eps * eps)  # A little less, for single precision's rounding.
        for step in range(1, min(2 * min_samples, _WIDEST_WINDOW) + 1):
            offsets = xyz[:, step:] - xyz[:, :-step]
            near[step] = np.einsum("ij,ij->j", offsets, offsets) < bound
            counts[step:] += near[step]
            counts[:-step] += near[step]
    core = counts >= min_samples
    kept = core.copy()
    for step, pairs in near.items():
        kept[step:] |= pairs & core[:-step]
        kept[:-step] |= pairs & core[step:]
    return core, kept


def _cell_leaders(points: Floats, side: float) -> NDArray[Any]:
    """For each point, the index of one that stands for its cell. A clash of hashes costs only time."""
    cells = np.floor(points / side).clip(-1e18, 1e18).astype(np.int64) @ _CELL_HASH
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    return first[cell]
