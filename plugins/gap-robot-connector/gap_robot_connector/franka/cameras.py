"""A real cell's cameras: ROS 2 images and calibrations, over Zenoh."""

from __future__ import annotations

import threading
import time
from typing import Any

import numpy as np

from gap_context_gate.messages import Message, Unreadable
from gap_context_gate.zenoh_link import ZenohLink, keys_of
from gap_core.types import CameraFrame, Se3Pose
from gap_robot_connector.arm import Refused
from gap_robot_connector.franka.cell import Cell, CellCamera

_INFO_KEYS = {"intrinsics", "roi", "d", "p"}


class Cameras:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._changed = threading.Condition()
        self._latest: dict[str, tuple[float, Any]] = {}
        """Each topic's last value, and when it came."""
        self._closed = False
        self._images = sorted({topic for each in cell.cameras for topic in (each.rgb, each.depth)})
        self._calibrations = sorted({each.camera_info for each in cell.cameras})
        for topic in self._images + self._calibrations:
            keys_of(topic)
        try:
            self._link = ZenohLink(cell.zenoh)
        except ConnectionError as error:
            raise Refused(f"{error} Start the cameras' router, or correct the cell file.") from error
        for topic in self._images + self._calibrations:
            self._link.subscribe(topic, self._keep, last_value=topic in self._calibrations)

    def wait(self) -> dict[str, Any]:
        """Each topic's value, once every camera is calibrated and has sent images since this call began."""
        since, timeout_s = time.monotonic(), self._cell.camera_timeout_s

        def missing() -> list[str]:
            stale = [each for each in self._images if self._latest.get(each, (since,))[0] <= since]
            # A camera that is not calibrated says so with zeros, which decode as None.
            unknown = [each for each in self._calibrations if self._latest.get(each, (0, None))[1] is None]
            return [f"no calibration on {each}" for each in unknown] + [
                f"no image on {each}" for each in stale
            ]

        with self._changed:
            self._changed.wait_for(lambda: self._closed or not missing(), timeout_s)
            if self._closed:
                raise Refused("The connector is closed. Open a new one.")
            if absent := missing():
                raise Refused(
                    f"After {timeout_s:g} s there is {', '.join(absent)}. Check that the camera is running "
                    "and calibrated, and that ROS_DOMAIN_ID is the same as its own."
                )
            return {topic: value for topic, (_, value) in self._latest.items()}

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._link.close()

    def _keep(self, message: Message) -> None:
        with self._changed:
            self._latest[message.stream] = time.monotonic(), message.value
            self._changed.notify_all()


def frame_of(camera: CellCamera, values: dict[str, Any], pose: Se3Pose) -> CameraFrame:
    """One camera's messages as a frame, unless its pixels would be put in the wrong place."""
    rgb, depth, info = (values[topic] for topic in (camera.rgb, camera.depth, camera.camera_info))
    for topic, fits, wanted in (
        (camera.rgb, _is_image(rgb, np.uint8, (3,)), "an 8-bit colour image"),
        (camera.depth, _is_image(depth, np.float32, ()), "a depth image, 16UC1 or 32FC1"),
        (camera.camera_info, isinstance(info, dict) and info.keys() >= _INFO_KEYS, "a CameraInfo"),
    ):
        if isinstance(values[topic], Unreadable):
            raise Refused(f"Cannot decode {topic}: {values[topic].reason}")
        if not fits:
            raise Refused(f"{topic} does not carry {wanted}. Correct the topic in the cell file.")
    binning = np.maximum([info["binning_x"], info["binning_y"]], 1)
    window = [info["roi"][side] or info[side] for side in ("width", "height")] // binning
    sizes = ["{} x {}".format(*size) for size in (rgb.shape[1::-1], depth.shape[::-1], window)]
    if len(set(sizes)) > 1:
        raise Refused(
            "The camera {!r} has colour of {}, depth of {} and a calibration for {}. ".format(
                camera.name, *sizes
            )
            + "Use depth that is aligned to the colour image, and that image's camera_info."
        )
    intrinsics = info["intrinsics"].copy()
    if camera.rectified:
        intrinsics[:2] += (info["p"].reshape(3, 4)[:2, :3] - info["k"].reshape(3, 3)[:2]) / binning[:, None]
    elif np.any(info["d"]):
        raise Refused(
            f"The camera {camera.name!r} has lens distortion, and a frame is a pinhole's. "
            'Give its rectified topics in the cell file, with "rectified": true.'
        )
    if not (np.isfinite(intrinsics).all() and intrinsics[0, 0] > 0 and intrinsics[1, 1] > 0):
        raise Refused(f"The calibration on {camera.camera_info} has no focal length. Calibrate the camera.")
    depth = np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))
    return {"name": camera.name, "rgb": rgb.copy(), "depth": depth, "intrinsics": intrinsics, "pose": pose}


def _is_image(value: Any, dtype: type, channels: tuple[int, ...]) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.shape[2:] == channels
