"""Finding the parts of a body in a compiled model."""

from __future__ import annotations

from collections.abc import Collection

import mujoco  # type: ignore[import-untyped]
import numpy as np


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
