"""The values that tools exchange: plain dicts and arrays, in metres and radians, in the world frame."""

from collections.abc import Iterable
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "ArmState",
    "BoundingBox2D",
    "CameraFrame",
    "CollisionMesh",
    "GraspCandidates",
    "JointState",
    "Mask",
    "Observation",
    "OrientedBoundingBox",
    "PointCloud",
    "Quaternion",
    "Se3Pose",
    "Trajectory",
    "Vec3",
    "WorldConfig",
    "Wrench",
    "make_pose",
    "matrix_to_pose",
    "pose_to_matrix",
]


class Vec3(TypedDict):
    x: float
    y: float
    z: float


class Quaternion(TypedDict):
    w: float
    x: float
    y: float
    z: float


class BoundingBox2D(TypedDict):
    x1: float
    y1: float
    x2: float
    y2: float


class Se3Pose(TypedDict):
    position: Vec3
    rotation: Quaternion


class OrientedBoundingBox(TypedDict):
    """`extent` holds half sizes."""

    center: Vec3
    extent: Vec3
    orientation: Quaternion


class CameraFrame(TypedDict):
    """`pose` takes camera coordinates (x right, y down, z forward) to the world."""

    name: str
    rgb: NDArray[np.uint8]
    depth: NDArray[np.float32]
    intrinsics: NDArray[np.floating[Any]]
    pose: Se3Pose


Mask: TypeAlias = NDArray[np.uint8]
"""An image of 0 and 255."""


class _Points(TypedDict):
    points: NDArray[np.float32]


class PointCloud(_Points, total=False):
    """N x 3 `points`, with `colors` from 0 to 1."""

    colors: NDArray[np.float32]


class _Positions(TypedDict):
    positions: list[float] | NDArray[np.floating[Any]]


class JointState(_Positions, total=False):
    names: list[str]


class Trajectory(TypedDict):
    waypoints: list[JointState]


class Wrench(TypedDict):
    """In newtons and newton metres."""

    force: Vec3
    torque: Vec3


class _Arm(TypedDict):
    joint_state: JointState
    gripper_fraction: float
    ee_pose: Se3Pose


class ArmState(_Arm, total=False):
    gripper_qpos: list[float] | NDArray[np.floating[Any]]
    proprio_state: list[float] | NDArray[np.floating[Any]]
    wrench: Wrench


class _Seen(TypedDict):
    cameras: list[CameraFrame]
    arms: list[ArmState]


class Observation(_Seen, total=False):
    """`policy_input_tool` names a tool that gives what this simulator's own policies take."""

    policy_input_tool: str


class CollisionMesh(TypedDict):
    name: str
    vertices: NDArray[np.floating[Any]]
    faces: NDArray[np.integer[Any]]
    pose: Se3Pose


class WorldConfig(TypedDict):
    meshes: list[CollisionMesh]


class _Poses(TypedDict):
    poses: list[Se3Pose]


class GraspCandidates(_Poses, total=False):
    """The best pose comes first."""

    scores: list[float]


def make_pose(position: Iterable[float], rotation: Iterable[float]) -> Se3Pose:
    """A pose from x, y, z and the quaternion w, x, y, z."""
    (px, py, pz), (w, x, y, z) = map(float, position), map(float, rotation)
    return {"position": {"x": px, "y": py, "z": pz}, "rotation": {"w": w, "x": x, "y": y, "z": z}}


def pose_to_matrix(pose: Se3Pose) -> NDArray[np.float64]:
    """The 4 x 4 transform of a pose. Its quaternion need not have unit length."""
    rotation, position = pose["rotation"], pose["position"]
    quaternion = np.array([rotation["w"], rotation["x"], rotation["y"], rotation["z"]], dtype=float)
    length = np.linalg.norm(quaternion)
    if not 0 < length < np.inf:
        raise ValueError(f"The quaternion {rotation} is not a rotation: give finite values, not all zero.")
    w, x, y, z = quaternion / length
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), position["x"]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), position["y"]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), position["z"]],
            [0, 0, 0, 1],
        ],
        dtype=float,
    )


def matrix_to_pose(matrix: NDArray[np.floating[Any]]) -> Se3Pose:
    """The pose of a 4 x 4 rigid transform, with `w` not negative."""
    (xx, xy, xz, px), (yx, yy, yz, py), (zx, zy, zz, pz) = np.asarray(matrix, dtype=float)[:3].tolist()
    # Each row is the quaternion times one of its components; the largest is the best conditioned.
    multiples = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    best = multiples[multiples.diagonal().argmax()]
    w, x, y, z = (best / np.linalg.norm(best) * (-1 if best[0] < 0 else 1)).tolist()
    return {"position": {"x": px, "y": py, "z": pz}, "rotation": {"w": w, "x": x, "y": y, "z": z}}
