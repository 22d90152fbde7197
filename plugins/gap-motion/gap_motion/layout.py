"""The records that compiled code reads. They live apart from it so that filling them does not load numba."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

LANES = 16
"""The numbers in a vector: how many configurations are checked at once, and the most joints that an arm may have."""
MAX_LINKS = 256

Table: TypeAlias = NDArray[Any]


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


JOINT = _record(origin="(4,3)f4", slides="i4", lower="f4", upper="f4")
"""`origin` is the x, y and z axes and the position of the joint in the frame before."""

LINK = _record(frame="i4", root="i4", first="i4", end="i4")
"""`root` is the sphere that encloses the link. Its obstacles are the rows from `first` to `end`."""

SPHERE = _record(center="3f4", radius="f4", size="i4", first="i4", end="i4")
"""A node of a tree whose next `size - 1` rows lie inside it. Its reliefs are the rows from `first` to `end`."""

RELIEF = _record(center="3f4", reach2="f4", depth="f4", obstacle="i4")
"""A sphere is `depth` smaller for this obstacle while its squared distance from `center` is under `reach2`."""

OBSTACLE = _record(axes="(3,3)f4", center="3f4", half="3f4", rounding="f4", margin="f4", root="i4")
"""An obstacle as one link meets it: a box rounded about z or, unless `root` is negative, the tree of cells in it."""

CELL = _record(center="3f4", half="3f4", child="i4", skip="i4")
"""A node of a tree of boxes. `skip` is the next node that is not inside it. Both count from the root, and 0 is none."""

PAIR = _record(first="i4", second="i4", margin="f4")

NODE = _record(joints=f"{LANES}f4", parent="i4")
"""A node of a search tree."""

STEP_PER_JOINT, STEP_OVERALL, LOWER, UPPER = range(4)


class Scene(NamedTuple):
    joints: Table
    space: Table
    """A column for each joint: the checks that a unit of its motion needs, in two measures, and its limits."""
    links: Table
    spheres: Table
    reliefs: Table
    obstacles: Table
    boxes: Table
    """The obstacles again, from `boxes_around`, so that LANES of them are measured at once."""
    cells: Table
    pairs: Table


def placed(poses: NDArray[np.float64]) -> Table:
    """JOINT records with these 4 x 4 poses as their origins."""
    records = np.zeros(len(poses), JOINT)
    records["origin"] = poses[:, :3].swapaxes(1, 2)
    return records


def boxes_around(obstacles: Table) -> Table:
    """A column for each obstacle, and LANES spare ones. The rows are three axes, a centre, half sizes and a margin."""
    boxes = np.zeros((len(obstacles) + LANES, 16), np.float32)
    used = boxes[: len(obstacles)]
    used[:, :9], used[:, 15] = obstacles["axes"].reshape(-1, 9), obstacles["margin"]
    used[:, 9:12], used[:, 12:15] = obstacles["center"], obstacles["half"]
    used[:, 12:14] += obstacles["rounding"][:, None]
    return boxes.T.copy()


def points(value: ArrayLike) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        array = np.require(value, np.float32, ["C", "W", "E"])
    if array.size and (array.ndim != 2 or array.shape[1] != 3):
        raise ValueError(f"The points have the shape {array.shape}. Give (n, 3).")
    return array.reshape(-1, 3)
