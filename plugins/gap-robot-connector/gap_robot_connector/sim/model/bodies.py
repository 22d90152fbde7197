"""Finding the parts of a body in a compiled model."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Any

import mujoco  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from gap_robot_connector.arm import Array

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def bodies_from(model: mujoco.MjModel, root: int) -> list[int]:
    """A body and all that it carries."""
    found = {root}
    for body, parent in enumerate(model.body_parentid):  # Parents come before their children.
        if parent in found:
            found.add(body)
    return sorted(found)


def solid_geoms(model: mujoco.MjModel, bodies: Collection[int]) -> list[int]:
    """Those that can touch something, and are not only drawn."""
    solid = (model.geom_contype | model.geom_conaffinity).astype(bool)
    return [int(geom) for geom in np.flatnonzero(solid & np.isin(model.geom_bodyid, list(bodies)))]


def box_corners(model: mujoco.MjModel, data: mujoco.MjData, geoms: NDArray[Any]) -> Array:
    """For each geom, the eight corners of the box around it, in the model's world."""
    boxes = model.geom_aabb[geoms, None, :3] + _CORNERS * model.geom_aabb[geoms, None, 3:]
    corners: Array = boxes @ data.geom_xmat[geoms].reshape(-1, 3, 3).transpose(0, 2, 1)
    corners += data.geom_xpos[geoms, None]
    return corners
