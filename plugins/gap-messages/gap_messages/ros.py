"""ROS 1 and 2 messages as dicts and arrays, with images, clouds, calibrations and poses as gap's tools take them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rosbags.typesys.store import Typestore

from gap_messages.clouds import point_cloud
from gap_messages.images import compressed_image, raw_image
from gap_messages.lens import intrinsics_of
from gap_messages.message import Decoded, Decoder, header_stamp
from gap_messages.ros_types import full_name, known_versions, types_from_definition
from gap_messages.zstd import decompress_cdr

Fields = dict[str, Any]


def ros_decoder(type_name: str, definition: str = "", *, idl: bool = False, ros1: bool = False) -> Decoder:
    """Decodes CDR, unless `ros1`. With no definition, the newest version of the type that fits is used."""
    type_name = full_name(type_name)
    stores = (
        [types_from_definition(type_name, definition, idl=idl)] if definition else known_versions(type_name)
    )

    def decode_with(store: Typestore, payload: bytes) -> Decoded:
        deserialize = store.deserialize_ros1 if ros1 else store.deserialize_cdr
        message = deserialize(payload, type_name)
        header = _value_of(getattr(message, "header", None), store)
        return Decoded(_value_of(message, store), header_stamp({"header": header}))

    def decode(payload: bytes) -> Decoded:
        payload = payload if ros1 else decompress_cdr(payload)
        for store in stores[:-1]:
            with suppress(Exception):
                return decode_with(store, payload)
        return decode_with(stores[-1], payload)

    return decode


def _value_of(message: Any, store: Typestore) -> Any:
    if isinstance(message, list):
        return [_value_of(item, store) for item in message]
    if not (type_name := getattr(message, "__msgtype__", None)):
        return message
    fields = {name: _value_of(getattr(message, name), store) for name, _ in store.fielddefs[type_name][1]}
    return reshape(type_name, fields)


def reshape(type_name: str, fields: Fields) -> Any:
    """A message's fields in the form that gap's tools use, where its type has one."""
    return _RESHAPERS[type_name](fields) if type_name in _RESHAPERS else fields


def _camera_info(fields: Fields) -> Fields | None:
    fields = {name.lower(): value for name, value in fields.items()}  # ROS 1 has D, K, R and P.
    if not fields["k"][0]:
        return None  # An uncalibrated camera publishes zeros, which must not open a gate.
    return {**fields, **intrinsics_of(fields)}


def _lifting(name: str) -> Callable[[Fields], Fields]:
    """Puts a pose's position and rotation beside the other fields of the message around it."""
    return lambda fields: {**fields.pop(name), **fields}


_RESHAPERS: dict[str, Callable[[Fields], Any]] = {
    "sensor_msgs/msg/Image": raw_image,
    "sensor_msgs/msg/CompressedImage": compressed_image,
    "sensor_msgs/msg/PointCloud2": point_cloud,
    "sensor_msgs/msg/CameraInfo": _camera_info,
    "geometry_msgs/msg/Pose": lambda pose: {"position": pose["position"], "rotation": pose["orientation"]},
    "geometry_msgs/msg/Transform": lambda pose: {
        "position": pose["translation"],
        "rotation": pose["rotation"],
    },
    "geometry_msgs/msg/PoseStamped": _lifting("pose"),
    "geometry_msgs/msg/PoseWithCovariance": _lifting("pose"),
    "geometry_msgs/msg/PoseWithCovarianceStamped": _lifting("pose"),
    "geometry_msgs/msg/TransformStamped": _lifting("transform"),
}
