"""From a camera's ROS 2 messages to a checked, undistorted frame."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gap_core.types import CameraFrame, Se3Pose
from gap_messages.lens import CameraInfo, image_size, undistort
from gap_messages.message import Message, Unreadable
from gap_robot_connector.arm import Refused
from gap_robot_connector.real.cell import CellCamera


def frame_of(camera: CellCamera, messages: Mapping[str, Message], pose: Se3Pose) -> CameraFrame:
    """One camera's messages as a pinhole's frame, unless its pixels would be put in the wrong place."""
    _check_types(camera, messages)
    rgb, depth, info = (messages[topic].value for topic in (camera.rgb, camera.depth, camera.camera_info))
    of_rgb, of_depth, of_info = (
        "{} x {}".format(*size) for size in (rgb.shape[1::-1], depth.shape[::-1], image_size(info))
    )
    if not of_rgb == of_depth == of_info:
        raise Refused(
            f"The camera {camera.name!r} has colour of {of_rgb}, depth of {of_depth} and a calibration for {of_info}. "
            "Use depth that is aligned to the colour image, and that image's camera_info."
        )
    matrix = info["rectified_intrinsics"] if camera.rectified else np.reshape(info["k"], (3, 3))
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise Refused(f"The calibration on {camera.camera_info} has no focal length. Calibrate the camera.")
    if camera.rectified:
        rgb, intrinsics = rgb.copy(), matrix.copy()
    else:
        _check_is_raw(camera, info)
        try:
            (rgb, intrinsics), (depth, _) = undistort(rgb, info), undistort(depth, info)
        except ValueError as error:
            raise Refused(f"{camera.camera_info}: {error}") from None
    depth = np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))
    return {"name": camera.name, "rgb": rgb, "depth": depth, "intrinsics": intrinsics, "pose": pose}


def _check_types(camera: CellCamera, messages: Mapping[str, Message]) -> None:
    for topic, fits, wanted in (
        (camera.rgb, _is_colour, "a colour image in rgb8, bgr8, rgba8 or bgra8"),
        (camera.depth, _is_depth, "a depth image, 16UC1 or 32FC1"),
        (camera.camera_info, _is_calibration, "a CameraInfo"),
    ):
        value = messages[topic].value
        if isinstance(value, Unreadable):
            raise Refused(f"Cannot decode {topic}: {value.reason}")
        if isinstance(value, dict) and value.keys() == {"encoding", "pixels"}:
            raise Refused(
                f"{topic} is in {value['encoding']}, which does not say whether it is RGB or BGR. "
                "Publish it as rgb8 or bgr8."
            )
        if not fits(value):
            raise Refused(f"{topic} does not carry {wanted}. Correct the topic in the cell file.")


def _check_is_raw(camera: CellCamera, info: CameraInfo) -> None:
    """A topic's name is only a hint: some drivers publish distorted images as `image_rect_raw`."""
    if camera.rectified is None and "intrinsics" not in info and re.search(r"(^|[/_])rect", camera.rgb):
        raise Refused(
            f"{camera.rgb} is named as if it were rectified, and its calibration differs for raw images. "
            f'Say which it is: give the camera {camera.name!r} "rectified": true or false in the cell file.'
        )


def _is_colour(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,)


def _is_depth(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and value.ndim == 2


def _is_calibration(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("rectified_intrinsics"), np.ndarray)
