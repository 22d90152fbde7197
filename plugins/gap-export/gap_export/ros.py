"""The standard ROS 2 messages that an export holds. Building them needs no ROS."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from rosbags.typesys import Stores, get_typestore

from gap_core.types import Se3Pose

WORLD = "world"
INFO, WARN, ERROR = 20, 30, 40

_TYPES = get_typestore(Stores.ROS2_HUMBLE)
_FLOAT32, _UINT32 = 7, 6


@attrs.frozen
class Message:
    topic: str
    at_ns: int
    content: Any

    @property
    def type(self) -> str:
        return str(self.content.__msgtype__)

    def serialized(self) -> bytes:
        return bytes(_TYPES.serialize_cdr(self.content, self.type))


def definition(kind: str) -> bytes:
    return _TYPES.generate_msgdef(kind, ros_version=2)[0].encode()


def _new(package: str, kind: str, /, *values: Any, **fields: Any) -> Any:
    return _TYPES.types[f"{package}/msg/{kind}"](*values, **fields)


def _text(text: str) -> str:
    """A name that came from a file system may hold bytes that are no UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _stamp(at_ns: int) -> Any:
    return _new("builtin_interfaces", "Time", *divmod(at_ns, 10**9))


def _header(at_ns: int, frame: str) -> Any:
    return _new("std_msgs", "Header", _stamp(at_ns), frame)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def string(topic: str, at_ns: int, text: str) -> Message:
    return Message(topic, at_ns, _new("std_msgs", "String", _text(text)))


def log(topic: str, at_ns: int, level: int, name: str, text: str) -> Message:
    content = _new("rcl_interfaces", "Log", _stamp(at_ns), level, _text(name), _text(text), "", "", 0)
    return Message(topic, at_ns, content)


def numbers(topic: str, at_ns: int, values: Iterable[float]) -> Message:
    layout = _new("std_msgs", "MultiArrayLayout", [], 0)
    return Message(topic, at_ns, _new("std_msgs", "Float64MultiArray", layout, np.array(values, float)))


def joint_state(topic: str, at_ns: int, names: Sequence[str], positions: Iterable[float]) -> Message:
    none = np.empty(0)
    fields = _header(at_ns, ""), list(names), np.array(positions, float), none, none
    return Message(topic, at_ns, _new("sensor_msgs", "JointState", *fields))


def wrench(topic: str, at_ns: int, frame: str, force_and_torque: Sequence[float]) -> Message:
    force, torque = (_new("geometry_msgs", "Vector3", *force_and_torque[at : at + 3]) for at in (0, 3))
    both = _new("geometry_msgs", "Wrench", force, torque)
    return Message(topic, at_ns, _new("geometry_msgs", "WrenchStamped", _header(at_ns, frame), both))


def transforms(at_ns: int, poses: dict[str, Se3Pose]) -> Message:
    """The pose of each named frame in the world."""
    stamped = []
    for frame, pose in poses.items():
        shift = _new("geometry_msgs", "Vector3", **pose["position"])
        turn = _new("geometry_msgs", "Quaternion", **pose["rotation"])
        transform = _new("geometry_msgs", "Transform", shift, turn)
        stamped.append(_new("geometry_msgs", "TransformStamped", _header(at_ns, WORLD), frame, transform))
    return Message("/tf", at_ns, _new("tf2_msgs", "TFMessage", stamped))


def image(topic: str, at_ns: int, frame: str, pixels: NDArray[Any]) -> Message:
    """Colour, a mask, or depth in metres."""
    if pixels.dtype.kind == "f":
        pixels, encoding = pixels.astype("<f4"), "32FC1"
    else:
        encoding = "rgb8" if pixels.ndim == 3 else "mono8"
    height, width = pixels.shape[:2]
    fields = _header(at_ns, frame), height, width, encoding, 0, pixels[0].nbytes, _bytes_of(pixels)
    return Message(topic, at_ns, _new("sensor_msgs", "Image", *fields))


def camera_info(
    topic: str, at_ns: int, frame: str, intrinsics: NDArray[np.float64], shape: Sequence[int]
) -> Message:
    content = _new(
        "sensor_msgs",
        "CameraInfo",
        header=_header(at_ns, frame),
        height=shape[0],
        width=shape[1],
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=intrinsics.ravel(),
        r=np.eye(3).ravel(),
        p=np.hstack([intrinsics, np.zeros((3, 1))]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=_new("sensor_msgs", "RegionOfInterest", 0, 0, 0, 0, False),
    )
    return Message(topic, at_ns, content)


def point_cloud(
    topic: str, at_ns: int, frame: str, points: NDArray[Any], colors: NDArray[Any] | None
) -> Message:
    """`colors` are bytes, or run from 0 to 1."""
    columns = {"x": _FLOAT32, "y": _FLOAT32, "z": _FLOAT32}
    rows = points.astype("<f4").view("<u4")
    if colors is not None and colors.shape == points.shape:
        scaled = np.nan_to_num(colors * 255.0 if colors.dtype.kind == "f" else colors)
        red, green, blue = scaled.round().clip(0, 255).astype("<u4").T
        rows = np.column_stack([rows, 0xFF000000 | red << 16 | green << 8 | blue])
        columns["rgb"] = _UINT32
    content = _new(
        "sensor_msgs",
        "PointCloud2",
        header=_header(at_ns, frame),
        height=1,
        width=len(rows),
        fields=[
            _new("sensor_msgs", "PointField", name, 4 * index, kind, 1)
            for index, (name, kind) in enumerate(columns.items())
        ],
        is_bigendian=False,
        point_step=4 * len(columns),
        row_step=rows.nbytes,
        data=_bytes_of(rows),
        is_dense=bool(np.isfinite(points).all()),
    )
    return Message(topic, at_ns, content)
