"""Reads the tools' arguments, which may be arrays or JSON, and says what is wrong with bad ones."""

import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from gap_core.types import PointCloud, make_pose, pose_to_matrix

Floats: TypeAlias = NDArray[np.floating[Any]]

_LARGEST = 1e30
"""It leaves single precision some room."""


class BadArgument(Exception):
    """Becomes a `ToolError` that names the tool."""


@attrs.frozen(eq=False)
class Frame:
    """A `CameraFrame` that has been checked."""

    rgb: NDArray[np.uint8]
    depths: Floats
    lens: Floats
    to_world: Floats


def number(name: str, value: object, least: float = -math.inf) -> float:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= _LARGEST:
        raise BadArgument(f"{name} must be a finite number, at most {_LARGEST:g}, not {reprlib.repr(value)}.")
    if value < least:
        raise BadArgument(f"{name} must be at least {least:g}, not {value}.")
    return float(value)


def _fields(name: str, record: object, keys: Sequence[str]) -> list[Any]:
    if not isinstance(record, Mapping) or not all(key in record for key in keys):
        raise BadArgument(f"{name} must be a dict with {', '.join(keys)}, not {reprlib.repr(record)}.")
    return [record[key] for key in keys]


def vector(name: str, value: object, keys: Sequence[str] = "xyz", least: float = -math.inf) -> list[float]:
    """The numbers of a dict with these keys, or of a list in their order."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple) and len(value) == len(keys):
        value = dict(zip(keys, value, strict=True))
    parts = zip(keys, _fields(name, value, keys), strict=True)
    return [number(f"{name}.{key}", part, least) for key, part in parts]


def span(name: str, value: object) -> list[float]:
    """A range as [least, most]. None has no bounds."""
    least, most = bounds = [-math.inf, math.inf] if value is None else vector(name, value, ("least", "most"))
    if least >= most:
        raise BadArgument(f"{name} must be [least, most], not {bounds}.")
    return bounds


def _array(name: str, value: object, dtype: Any = np.float32) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise BadArgument(f"{name} must be an array of numbers, not {reprlib.repr(value)}.") from error


def image(name: str, value: object, dtype: Any = np.float32) -> NDArray[Any]:
    pixels = _array(name, value, dtype)
    if pixels.size == 0 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,)):
        raise BadArgument(f"{name} must be an H x W image with some pixels, but its shape is {pixels.shape}.")
    return pixels.reshape(pixels.shape[:2])


def depth_image(value: object) -> Floats:
    if isinstance(value, np.ndarray) and value.dtype.kind != "f":
        raise BadArgument(f"depth must be floats, in metres, not {value.dtype}. Divide millimetres by 1000.")
    return image("depth", value)


def camera_matrix(value: object) -> Floats:
    matrix = _array("intrinsics", value, float)
    if not (
        matrix.shape == (3, 3)
        and np.isfinite(matrix).all()
        and min(matrix[0, 0], matrix[1, 1]) > 0
        and [matrix[1, 0], *matrix[2]] == [0, 0, 0, 1]
    ):
        raise BadArgument(
            "intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0, "
            f"not {reprlib.repr(matrix.tolist())}."
        )
    return matrix


def placement(name: str, value: object, keys: Sequence[str] = ("position", "rotation")) -> Floats:
    """The 4 x 4 transform of a dict that holds a position and a quaternion under `keys`."""
    position, rotation = _fields(name, value, keys)
    xyz = vector(f"{name}.{keys[0]}", position)
    # Libraries disagree on a quaternion's order, so a list will not do.
    _fields(f"{name}.{keys[1]}", rotation, "wxyz")
    wxyz = vector(f"{name}.{keys[1]}", rotation, "wxyz")
    try:
        return pose_to_matrix(make_pose(xyz, wxyz))
    except ValueError as error:
        raise BadArgument(f"{name}: {error}") from error


def transform(name: str, value: object) -> Floats:
    """The 4 x 4 matrix of a pose, or of such a matrix."""
    if isinstance(value, Mapping):
        return placement(name, value)
    matrix = _array(name, value, float)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise BadArgument(
            f"{name} must be a pose, or a 4 x 4 matrix whose last row is 0 0 0 1, not {reprlib.repr(value)}."
        )
    return matrix


def frames(cameras: object) -> Iterator[Frame]:
    if not isinstance(cameras, list | tuple) or not cameras:
        raise BadArgument(f"cameras must be a list of one or more frames, not {reprlib.repr(cameras)}.")
    for index, frame in enumerate(cameras):
        name = f"cameras[{index}]"
        rgb, depth, intrinsics, pose = _fields(name, frame, ("rgb", "depth", "intrinsics", "pose"))
        colours, depths = _array(f"{name}.rgb", rgb, getattr(rgb, "dtype", np.uint8)), depth_image(depth)
        if colours.dtype != np.uint8 or colours.shape != (*depths.shape, 3):
            raise BadArgument(
                f"{name}.rgb must be uint8 with the shape {(*depths.shape, 3)}, to match its depth, "
                f"but it is {colours.dtype} with {colours.shape}."
            )
        yield Frame(colours, depths, camera_matrix(intrinsics), transform(f"{name}.pose", pose))


def oriented_box(name: str, value: object) -> tuple[Floats, Floats]:
    """A box's 4 x 4 transform and its half sizes."""
    _, extent, _ = _fields(name, value, ("center", "extent", "orientation"))
    half_sizes = np.array(vector(f"{name}.extent", extent, least=0))
    return placement(name, value, ("center", "orientation")), half_sizes


def image_box(name: str, value: object) -> list[float]:
    x1, y1, x2, y2 = corners = vector(name, value, ("x1", "y1", "x2", "y2"))
    if x2 < x1 or y2 < y1:
        raise BadArgument(f"{name} must have x1 <= x2 and y1 <= y2, but its corners are {corners}.")
    return corners


def _rows(name: str, value: object) -> NDArray[np.float32]:
    rows = _array(name, value)
    if rows.shape != (0,) and rows.shape[1:] != (3,):
        raise BadArgument(f"{name} must be N x 3, but its shape is {rows.shape}.")
    return rows.reshape(-1, 3)


def cloud(value: object) -> PointCloud:
    (points,) = _fields("points", value, ["points"])
    read: PointCloud = {"points": _rows("points.points", points)}
    if isinstance(value, Mapping) and value.get("colors") is not None:
        read["colors"] = _rows("points.colors", value["colors"])
        if len(read["colors"]) != len(read["points"]):
            raise BadArgument(f"points has {len(read['points'])} points but {len(read['colors'])} colors.")
    return read
