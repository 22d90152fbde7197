"""The `geometry.*` tools. Each can also be called as a plain function."""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import PerceptionFailed, ToolError
from gap_core.tools import tool
from gap_core.types import (
    BoundingBox2D,
    CameraFrame,
    GraspCandidates,
    Mask,
    OrientedBoundingBox,
    PointCloud,
    Se3Pose,
    Vec3,
)
from gap_geometry import arguments
from gap_geometry.arguments import BadArgument, Floats
from gap_geometry.boxes import bottom_and_top, grasp_yaws, upright_box, vec3
from gap_geometry.depth import cloud_between, points_seen, table_height, unprojected

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MOST_SAMPLES = 1000
_LEAST_EPS_M = 1e-9
_FINGERTIP_CLEARANCE_M = 0.01
"""Finger pads reach about this far past the point between them."""


class CloudResult(TypedDict):
    points: PointCloud


class TableResult(TypedDict):
    points: PointCloud
    table_z: float


class PointResult(TypedDict):
    point: Vec3


class BoxResult(TypedDict):
    obb: OrientedBoundingBox


class PoseResult(TypedDict):
    pose: Se3Pose


class CandidatesResult(TypedDict):
    candidates: GraspCandidates


class PositionResult(TypedDict):
    position: Vec3


class DistanceResult(TypedDict):
    distance: float


class IouResult(TypedDict):
    iou: float


def _geometry_tool(*tags: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    def mark(function: Callable[_P, _R]) -> Callable[_P, _R]:
        name = f"geometry.{function.__name__}"

        @tool(name=name, tags=tags)
        @functools.wraps(function)
        def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            try:
                return function(*args, **kwargs)
            except BadArgument as error:
                raise ToolError(name, str(error)) from None

        return checked

    return mark


@_geometry_tool("perception")
def depth_to_point_cloud(depth: NDArray[np.float32], intrinsics: Floats) -> CloudResult:
    """The camera-frame point of each pixel that has a valid depth."""
    depths, lens = arguments.depth_image(depth), arguments.camera_matrix(intrinsics)
    return {"points": points_seen(depths, True, lens, np.eye(4))}


@_geometry_tool("perception")
def mask_to_world_points(
    mask: Mask, depth: NDArray[np.float32], intrinsics: Floats, camera_pose: Se3Pose
) -> CloudResult:
    """The world point of each masked pixel that has a valid depth."""
    depths, chosen = arguments.depth_image(depth), arguments.image("mask", mask) > 0
    if chosen.shape != depths.shape:
        raise BadArgument(f"mask has the shape {chosen.shape}, but depth has {depths.shape}.")
    lens, to_world = arguments.camera_matrix(intrinsics), arguments.transform("camera_pose", camera_pose)
    return {"points": points_seen(depths, chosen, lens, to_world)}


@_geometry_tool("perception")
def pixel_to_world_point(
    pixel_x: float, pixel_y: float, depth: NDArray[np.float32], intrinsics: Floats, camera_pose: Se3Pose
) -> PointResult:
    """The world point seen at one pixel."""
    x, y = arguments.number("pixel_x", pixel_x), arguments.number("pixel_y", pixel_y)
    depths, to_world = arguments.depth_image(depth), arguments.transform("camera_pose", camera_pose)
    height, width = depths.shape
    if not (-0.5 <= x < width and -0.5 <= y < height):
        raise BadArgument(f"The pixel ({x:g}, {y:g}) is outside the {width} x {height} image.")
    z = float(depths[min(round(y), height - 1), min(round(x), width - 1)])
    if not 0 < z < math.inf:
        raise PerceptionFailed(f"The camera measured no depth at the pixel ({x:g}, {y:g}): it reads {z:g}.")
    return {"point": vec3(*unprojected(x, y, z, arguments.camera_matrix(intrinsics), to_world))}


@_geometry_tool("perception")
def points_above_table(
    cameras: list[CameraFrame],
    heights: list[float],
    x_range: list[float] | None = None,
    y_range: list[float] | None = None,
) -> TableResult:
    """What the cameras see between two heights above the table, as one coloured cloud."""
    low, high = arguments.span("heights", heights)
    area = arguments.span("x_range", x_range), arguments.span("y_range", y_range)
    frames = list(arguments.frames(cameras))
    table_z = table_height(frames, area)
    clouds = [cloud_between(frame, table_z + low, table_z + high, area) for frame in frames]
    points = np.concatenate([each["points"] for each in clouds])
    colours = np.concatenate([each["colors"] for each in clouds])
    return {"points": {"points": points, "colors": colours}, "table_z": table_z}


@_geometry_tool("perception")
def transform_points(points: PointCloud, transform: Se3Pose | Floats) -> CloudResult:
    """Move a cloud by a pose or a 4 x 4 matrix."""
    cloud, matrix = arguments.cloud(points), arguments.transform("transform", transform)
    x, y, z = cloud["points"].T.astype(float, order="C")
    with np.errstate(invalid="ignore", over="ignore"):
        moved = [a * x + b * y + c * z + shift for a, b, c, shift in matrix[:3].tolist()]
        cloud["points"] = np.stack(moved, axis=-1, dtype=np.float32)
    return {"points": cloud}


@_geometry_tool("perception")
def filter_noise(points: PointCloud, eps: float = 0.005, min_samples: int = 10) -> CloudResult:
    """Drop the points that DBSCAN calls noise, unless that is all of them."""
    return {"points": _without_noise(_finite(points), eps, min_samples)}


@_geometry_tool("perception")
def compute_obb(points: PointCloud) -> BoxResult:
    """The tightest upright box around a cloud."""
    return _box_around(_finite(points))


@_geometry_tool("perception")
def filter_and_compute_obb(points: PointCloud, eps: float = 0.005, min_samples: int = 10) -> BoxResult:
    """The tightest upright box around a cloud, less its noise."""
    return _box_around(_without_noise(_finite(points), eps, min_samples))


@_geometry_tool("planning")
def top_down_grasp_from_obb(obb: OrientedBoundingBox, z_offset: float = 0.0) -> PoseResult:
    """A downward grasp across a box's narrow side, z_offset above its top."""
    return {"pose": _grasps(obb, z_offset)["poses"][0]}


@_geometry_tool("planning")
def top_down_grasp_candidates(obb: OrientedBoundingBox, z_offset: float = -0.04) -> CandidatesResult:
    """Every downward grasp across a box's narrow side, the smallest wrist turn first."""
    return {"candidates": _grasps(obb, z_offset)}


@_geometry_tool("planning")
def compute_drop_position(
    container_obb: OrientedBoundingBox, clearance: float = 0.05, object_z_extent: float = 0.0
) -> PositionResult:
    """Where to let go: over a container's centre, clearance plus object_z_extent above its top."""
    matrix, half_sizes = arguments.oriented_box("container_obb", container_obb)
    _, top = bottom_and_top(matrix, half_sizes)
    above = arguments.number("clearance", clearance) + arguments.number("object_z_extent", object_z_extent, 0)
    return {"position": vec3(matrix[0, 3], matrix[1, 3], top + above)}


@_geometry_tool()
def compute_xy_distance(point_a: Vec3 | list[float], point_b: Vec3 | list[float]) -> DistanceResult:
    """The horizontal distance between two points."""
    a, b = arguments.vector("point_a", point_a), arguments.vector("point_b", point_b)
    return {"distance": math.dist(a[:2], b[:2])}


@_geometry_tool()
def iou(box_a: BoundingBox2D | list[float], box_b: BoundingBox2D | list[float]) -> IouResult:
    """The intersection over union of two image boxes."""

    def area(x1: float, y1: float, x2: float, y2: float) -> float:
        return max(x2 - x1, 0.0) * max(y2 - y1, 0.0)

    a, b = arguments.image_box("box_a", box_a), arguments.image_box("box_b", box_b)
    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return {"iou": shared / (area(*a) + area(*b) - shared) if shared else 0.0}


def _subset(cloud: PointCloud, keep: NDArray[Any]) -> PointCloud:
    subset: PointCloud = {"points": cloud["points"].compress(keep, axis=0)}
    if "colors" in cloud:
        subset["colors"] = cloud["colors"].compress(keep, axis=0)
    return subset


def _finite(points: PointCloud) -> PointCloud:
    cloud = arguments.cloud(points)
    x, y, z = np.isfinite(cloud["points"]).T
    return _subset(cloud, x & y & z)


def _without_noise(cloud: PointCloud, eps: float, min_samples: int) -> PointCloud:
    from gap_geometry.noise import is_noise

    samples = arguments.number("min_samples", min_samples, 1)
    if not samples.is_integer() or samples > _MOST_SAMPLES:
        raise BadArgument(f"min_samples must be a whole number up to {_MOST_SAMPLES}, not {min_samples}.")
    noise = is_noise(cloud["points"], arguments.number("eps", eps, _LEAST_EPS_M), int(samples))
    return cloud if noise.all() else _subset(cloud, ~noise)


def _box_around(cloud: PointCloud) -> BoxResult:
    if (count := len(cloud["points"])) < 4:
        raise PerceptionFailed(
            f"A box needs at least 4 points, and the cloud has {count}. "
            "Check that the mask covers the object and that the camera measures depth there."
        )
    return {"obb": upright_box(cloud["points"])}


def _grasps(obb: OrientedBoundingBox, z_offset: float) -> GraspCandidates:
    matrix, half_sizes = arguments.oriented_box("obb", obb)
    bottom, top = bottom_and_top(matrix, half_sizes)
    lowest = min(bottom + _FINGERTIP_CLEARANCE_M, (bottom + top) / 2)
    z = max(top + arguments.number("z_offset", z_offset), lowest)
    yaws = grasp_yaws(matrix, half_sizes)
    return {
        "poses": [
            {
                "position": vec3(matrix[0, 3], matrix[1, 3], z),
                "rotation": {"w": 0.0, "x": math.cos(yaw / 2), "y": math.sin(yaw / 2), "z": 0.0},
            }
            for yaw in yaws
        ],
        "scores": [1 - abs(yaw) / math.tau for yaw in yaws],
    }
