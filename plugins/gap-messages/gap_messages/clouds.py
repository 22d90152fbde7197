"""ROS's `PointCloud2` as gap's `PointCloud`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# By the numbers of PointField's constants.
_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8", 11: "?"}
_PACKED_COLOURS = ("rgb", "rgba")


def point_cloud(cloud: dict[str, Any]) -> dict[str, Any]:
    """Its finite `points`, in the header's frame, with their `colors` and their other `fields`."""
    columns = {field["name"]: _column(cloud, field) for field in cloud["fields"] if field["name"] != "_"}
    if not cloud["width"] * cloud["height"] and not columns:
        columns = dict.fromkeys("xyz", np.zeros(0))
    if not columns.keys() >= set("xyz"):
        raise ValueError(f"The cloud has the fields {', '.join(columns)}, but needs x, y and z.")
    points = np.stack([columns.pop(axis) for axis in "xyz"], axis=1).astype(np.float32)
    finite = np.isfinite(points).all(axis=1)
    value = {"header": cloud["header"], "points": points[finite]}
    for name in _PACKED_COLOURS:
        if name in columns and columns[name].itemsize == 4:  # 0xAARRGGBB, though often declared as a float.
            packed = columns.pop(name).view(np.uint32)[finite]
            channels = (packed[:, None] >> np.array([16, 8, 0], np.uint32)) & 255
            value["colors"] = channels.astype(np.float32) / 255
    return {**value, "fields": {name: column[finite] for name, column in columns.items()}}


def _column(cloud: dict[str, Any], field: dict[str, Any]) -> NDArray[Any]:
    """One field of every point, row after row. Points and rows may both be padded."""
    height, width, point_step, count = cloud["height"], cloud["width"], cloud["point_step"], field["count"]
    if field["datatype"] not in _DTYPES:
        raise ValueError(f"The cloud's field {field['name']!r} has the unknown datatype {field['datatype']}.")
    native = np.dtype(_DTYPES[field["datatype"]])
    stored = native.newbyteorder(">" if cloud["is_bigendian"] else "<")
    each = (count,) if count > 1 else ()
    if not height * width:
        return np.zeros((0, *each), native)
    row_step = max(cloud["row_step"], width * point_step)  # Some drivers leave it at zero.
    if not point_step or (height - 1) * row_step + width * point_step > len(cloud["data"]):
        raise ValueError(
            f"The cloud has {len(cloud['data'])} bytes, too few for its {width} x {height} points."
        )
    strides = (row_step, point_step, stored.itemsize)[: 2 + len(each)]
    column: NDArray[Any] = np.ndarray((height, width, *each), stored, cloud["data"], field["offset"], strides)
    return column.astype(native).reshape(-1, *each)
