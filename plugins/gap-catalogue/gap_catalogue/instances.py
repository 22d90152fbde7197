"""What a search gives to a workflow. All is in the world frame."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from gap_core.types import Se3Pose, Vec3

LEAST_SCORE = 0.5


class FoundJoint(TypedDict):
    motion: str
    """`slides` along the axis, or `turns` anticlockwise round it."""
    opening: float
    """In metres or radians from shut."""
    travel: float
    axis: Vec3
    pivot: Vec3


class _FoundPart(TypedDict):
    cloud: NDArray[np.float32]
    normals: NDArray[np.float32]
    pose: Se3Pose
    seen: float
    """The share of its points that some camera sees."""


class FoundPart(_FoundPart, total=False):
    joint: FoundJoint


class Instance(TypedDict):
    item: str
    score: float
    pose: Se3Pose
    cloud: NDArray[np.float32]
    shape: NDArray[np.float32]
    normals: NDArray[np.float32]
    parts: dict[str, FoundPart]
