"""The geometry of a ROS CameraInfo. A raw image goes with K and D, and a rectified one with P."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
CameraInfo: TypeAlias = Mapping[str, Any]

_COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}


def intrinsics_of(info: CameraInfo) -> dict[str, Array]:
    """`rectified_intrinsics`, and `intrinsics` only if they suit the raw image too."""
    raw, projection = _raw_intrinsics(info), np.reshape(info["p"], (3, 4))[:, :3]
    rectified = _for_window(projection, info) if projection.any() else raw
    if _is_distorted(info) or not np.allclose(raw, rectified):
        return {"rectified_intrinsics": rectified}
    return {"intrinsics": raw, "rectified_intrinsics": rectified}


def image_size(info: CameraInfo) -> tuple[int, int]:
    """The width and height of the images, after cropping and binning."""
    width, height = [info["roi"][side] or info[side] for side in ("width", "height")] // _binning(info)
    return int(width), int(height)


def undistort(image: NDArray[Any], info: CameraInfo) -> tuple[NDArray[Any], Array]:
    """A raw image as a pinhole camera at the same pose would see it, and that camera's intrinsics.

    Each pixel is copied from the nearest one, as a blend would invent depths at edges. One that the lens
    does not see is 0.
    """
    size, intrinsics = image_size(info), _raw_intrinsics(info)
    if image.shape[1::-1] != size:
        raise ValueError(
            "The image is {} x {}, but its calibration is for {} x {}. Give the image's own CameraInfo.".format(
                *image.shape[1::-1], *size
            )
        )
    if not _is_distorted(info):
        return image.copy(), intrinsics
    model = info["distortion_model"]
    sources, unseen = _source_pixels(size, tuple(intrinsics.flat), model, _coefficients(model, info["d"]))
    undistorted = image.reshape(-1, *image.shape[2:]).take(sources, axis=0)
    undistorted[unseen] = 0
    return undistorted, intrinsics


def _is_distorted(info: CameraInfo) -> bool:
    # A fisheye is no pinhole even when all its coefficients are zero.
    return bool(np.any(info["d"]) or info["distortion_model"] == "equidistant")


def _binning(info: CameraInfo) -> NDArray[np.int_]:
    return np.maximum([info["binning_x"], info["binning_y"]], 1)


def _raw_intrinsics(info: CameraInfo) -> Array:
    return _for_window(np.reshape(info["k"], (3, 3)), info)


def _for_window(matrix: Array, info: CameraInfo) -> Array:
    """K and P describe the whole sensor. The image is a window on it, perhaps binned."""
    intrinsics, binning = np.array(matrix, float), _binning(info)
    intrinsics[:2, 2] -= [info["roi"]["x_offset"], info["roi"]["y_offset"]] + (binning - 1) / 2
    intrinsics[:2] /= binning[:, None]
    return intrinsics


def _coefficients(model: str, given: Array) -> tuple[float, ...]:
    """D, padded with zeros to the rational model's eight."""
    used = np.trim_zeros(np.array(given, float), "b")
    if len(used) > _COEFFICIENT_COUNTS.get(model, -1) or not np.isfinite(used).all():
        raise ValueError(
            f"The distortion model {model!r} with the coefficients {used.tolist()} is not supported. "
            f"Calibrate the camera as one of {', '.join(_COEFFICIENT_COUNTS)}."
        )
    return (*used, *np.zeros(8 - len(used)))


@lru_cache(maxsize=8)
def _source_pixels(
    size: tuple[int, int], intrinsics: tuple[float, ...], model: str, coefficients: tuple[float, ...]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each pixel, the flat index of the raw one that saw its ray, and whether there is none."""
    (width, height), (fx, _, cx, _, fy, cy, *_) = size, intrinsics
    rays = np.meshgrid((np.arange(width) - cx) / fx, (np.arange(height) - cy) / fy)
    x, y = (_fisheye if model == "equidistant" else _brown_conrady)(rays[0], rays[1], coefficients)
    columns, rows = np.rint(fx * x + cx), np.rint(fy * y + cy)
    seen = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    return np.where(seen, rows * width + columns, 0).astype(np.intp), ~seen


def _brown_conrady(x: Array, y: Array, coefficients: tuple[float, ...]) -> tuple[Array, Array]:
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
    r2 = x**2 + y**2
    radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    return (
        x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2),
        y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y**2),
    )


def _fisheye(x: Array, y: Array, coefficients: tuple[float, ...]) -> tuple[Array, Array]:
    k1, k2, k3, k4 = coefficients[:4]
    radius = np.maximum(np.hypot(x, y), 1e-12)
    angle = np.arctan(radius)
    scale = angle * np.polyval([k4, k3, k2, k1, 1], angle**2) / radius
    return x * scale, y * scale
