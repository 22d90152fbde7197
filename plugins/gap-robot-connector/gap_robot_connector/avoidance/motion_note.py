"""What each planned or refused motion adds to the trace: a `Note` of the kind `motion`, on its node's visit.

Lengths are metres in the world frame. `Trace.note_value(note)` gives the data with its assets. An array of
under 100 numbers is a list in the data. A larger one is an asset, whose `at` leads to its key; a cloud's asset
loads as `{"positions": N x 3}`. The trace stores equal arrays once.
"""

from typing import Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from gap_core.types import PointCloud, Se3Pose, Vec3

KIND = "motion"

PathKind: TypeAlias = Literal["straight", "joints", "around"]
"""A straight line of the fingertips; the direct or the given way through joint space; a planned detour."""


class NotedSolid(TypedDict):
    """The table, or an obstacle that the user declared."""

    name: str
    shape: Literal["box", "cylinder"]
    """A cylinder's axis is its own z, and its radius is `extent["x"]`."""
    pose: Se3Pose
    """Of its centre."""
    extent: Vec3
    """Half sizes."""


class NotedRefusal(TypedDict):
    message: str
    link: str | None
    """The link that would touch something, or `the held object`. None if no one place is the cause."""
    obstacle: str | None
    """What it would touch, in words."""
    position: Vec3 | None
    """Where."""
    index: int | None
    """The row of `spheres` that shows the arm there."""


class MotionNote(TypedDict):
    tool: str
    path: PathKind | Literal["refused"]
    seen: PointCloud
    """The surfaces that the cameras have seen, less the table, the arm and what it holds. It may be empty."""
    hidden: PointCloud
    """Samples of the unseen space under and just behind them, which the arm also keeps out of."""
    solids: list[NotedSolid]
    fingertips: NDArray[np.float32]
    """T x 3: their path. For a refusal it is the path that was asked for, or only its two ends."""
    spheres: NDArray[np.float32]
    """K x S x 4: the arm as S spheres (x, y, z, radius), at K places along the path, from its start to its end."""
    held: int
    """How many of the spheres, counted from the last, are the held object's."""
    refusal: NotedRefusal | None
