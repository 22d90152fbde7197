"""DBSCAN's noise, found without listing every pair of neighbours or forming the clusters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree  # type: ignore[import-untyped]

from gap_geometry.arguments import Floats

_NEIGHBOURS_AT_ONCE = 1 << 19
_CELL_HASH = np.array([1, 0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F])


def is_noise(points: Floats, eps: float, min_samples: int) -> NDArray[np.bool_]:
    """Which points have no core point within `eps`. A core has `min_samples` there, itself included."""
    points = points.astype(float)
    tree = KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
    reach = eps * (1 + 1e-9)  # The tree's bound is exclusive, and DBSCAN's is not.
    asked, core = np.zeros((2, len(points)), bool)

    def is_core(indices: NDArray[np.intp]) -> NDArray[np.bool_]:
        wanted = np.zeros_like(asked)
        wanted[indices] = True
        new = np.flatnonzero(wanted & ~asked)
        distances, _ = tree.query(points[new], [min_samples], distance_upper_bound=reach)
        asked[new], core[new] = True, distances[:, 0] <= eps
        return core[indices]

    # One core point vouches for all around it, so ask about one point in each cell of a grid. The finer
    # grid's cells are less than eps across, which leaves no dense clump for the search that follows.
    doubtful = np.arange(len(points))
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


def _cell_leaders(points: Floats, side: float) -> NDArray[Any]:
    """For each point, the index of one that stands for its cell. A clash of hashes costs only time."""
    cells = np.floor(points / side).clip(-1e18, 1e18).astype(np.int64) @ _CELL_HASH
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    return first[cell]
