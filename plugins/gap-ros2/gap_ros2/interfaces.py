"""rclpy's message classes, and their instances to and from dicts."""

from __future__ import annotations

import array
import importlib
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from gap_core.findings import suggest
from gap_ros2 import RosFault

_NUMBERS: dict[str, np.dtype[Any]] = {
    "float": np.dtype("float32"),
    "double": np.dtype("float64"),
    "octet": np.dtype("uint8"),
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_ALIASES = {
    "geometry_msgs/msg/Pose": {"rotation": "orientation"},
    "geometry_msgs/msg/Transform": {"position": "translation"},
}
"""So that gap's own poses can be sent as they are."""
_EXAMPLES = {"msg": "std_msgs/msg/String", "srv": "std_srvs/srv/Trigger", "action": "nav2_msgs/action/Spin"}


def full_type(name: object, kind: str) -> str | None:
    """`PACKAGE/KIND/NAME`, where `kind` is msg, srv or action, and may have been left out."""
    if name is None:
        return None
    if not isinstance(name, str) or not (parts := re.fullmatch(rf"(\w+)/(?:{kind}/)?(\w+)", name, re.ASCII)):
        raise RosFault(f"The type is {reprlib.repr(name)}. Write one such as {_EXAMPLES[kind]!r}.")
    return f"{parts[1]}/{kind}/{parts[2]}"


def load_type(type_name: str) -> Any:
    folder, _, name = type_name.rpartition("/")
    try:
        module = importlib.import_module(folder.replace("/", "."))
    except ImportError as fault:
        raise RosFault(
            f"The type {type_name!r} does not load ({fault}). Install its package, or source its workspace."
        ) from None
    if not isinstance(found := getattr(module, name, None), type):
        known = [each for each in vars(module) if re.fullmatch("[A-Z][A-Za-z0-9]*", each)]
        raise RosFault(f"{folder} has no type {name!r}. {suggest(name, known)}")
    return found


@cache
def _layout(kind: type[Any]) -> tuple[str, dict[str, Any]]:
    """A message class's name in ROS, and the rosidl type of each field."""
    name = "/".join([*kind.__module__.split(".")[:2], kind.__name__])
    return name, dict(zip(kind.get_fields_and_field_types(), kind.SLOT_TYPES, strict=True))


def to_plain(message: Any, reshape: Callable[[str, dict[str, Any]], Any] | None = None) -> Any:
    """A dict of its fields, with numeric sequences as arrays. `reshape` may replace that of each message in it."""
    type_name, slots = _layout(type(message))  # type: ignore[arg-type]
    fields = {}
    for name, slot in slots.items():
        value, item = getattr(message, name), getattr(slot, "value_type", slot)
        typename = getattr(item, "typename", None)
        if hasattr(item, "namespaces"):
            value = to_plain(value, reshape) if item is slot else [to_plain(each, reshape) for each in value]
        elif typename == "octet":  # rclpy has each as a bytes of length 1.
            value = ord(value) if item is slot else np.frombuffer(bytearray().join(value), np.uint8)
        elif item is not slot:
            value = np.array(value, _NUMBERS[typename]) if typename in _NUMBERS else list(value)
        fields[name] = value
    return reshape(type_name, fields) if reshape else fields


def to_message(kind: type[Any], value: Any, where: str) -> Any:
    """Fields that are left out keep their defaults.

    Every value is checked here. From Iron on rclpy does not, and a wrong one aborts the process.
    """
    type_name, slots = _layout(kind)  # type: ignore[arg-type]
    if not isinstance(value, Mapping):
        raise _wrong(where, value, f"an object with the fields of {type_name}")
    message, aliases = kind(), _ALIASES.get(type_name, {})
    for key, item in value.items():
        name = aliases.get(key, key)
        if name not in slots:
            raise RosFault(f"{where} has the field {key!r}, which {type_name} lacks. {suggest(key, slots)}")
        if name != key and name in value:
            raise RosFault(f"{where} has both {key!r} and {name!r}. Keep one.")
        slot = slots[name]
        convert = _sequence if hasattr(slot, "value_type") else _single
        setattr(message, name, convert(slot, item, f"{where}.{key}"))
    return message


def _single(slot: Any, value: Any, where: str) -> Any:
    if hasattr(slot, "namespaces"):
        return to_message(load_type("/".join([*slot.namespaces, slot.name])), value, where)
    typename = getattr(slot, "typename", None)
    value = value.item() if isinstance(value, np.generic) else value
    if typename in _NUMBERS:
        number = _number(_NUMBERS[typename], value, where)
        return bytes([int(number)]) if typename == "octet" else number
    if typename == "boolean":
        if not isinstance(value, bool):
            raise _wrong(where, value, "true or false")
        return value
    most = 1 if typename else getattr(slot, "maximum_size", math.inf)
    if not isinstance(value, str) or len(value) > most or re.search(r"[\x00\ud800-\udfff]", value):
        raise _wrong(where, value, "text" if most == math.inf else f"text of at most {most} characters")
    return value


def _number(dtype: np.dtype[Any], value: Any, where: str) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if dtype.kind == "f":
        if not is_number or float(np.finfo(dtype).max) < abs(value) < math.inf:
            raise _wrong(where, value, f"a number that fits a {dtype}")
        return float(value)
    limits = np.iinfo(dtype)
    if not (is_number and limits.min <= value <= limits.max and value == int(value)):
        raise _wrong(where, value, f"a whole number from {limits.min} to {limits.max}")
    return int(value)


def _sequence(slot: Any, value: Any, where: str) -> Any:
    value = np.frombuffer(value, np.uint8) if isinstance(value, bytes | bytearray) else value
    if not (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)):
        raise _wrong(where, value, "a list, or an array of one dimension")
    size, most = getattr(slot, "size", None), getattr(slot, "maximum_size", math.inf)
    if size not in (None, len(value)) or len(value) > most:
        raise RosFault(f"{where} has {len(value)} items. Give {size or f'at most {most}'}.")
    typename = getattr(slot.value_type, "typename", "")
    dtype = None if typename == "octet" else _NUMBERS.get(typename)
    if dtype is None or not (isinstance(value, np.ndarray) and value.dtype == dtype):
        value = [_single(slot.value_type, item, f"{where}[{index}]") for index, item in enumerate(value)]
    if dtype is None:
        return value
    numbers = np.array(value, dtype)
    # rclpy's own type codes: on Linux, numpy's for 64 bits is another.
    code = {"int64": "q", "uint64": "Q"}.get(typename, dtype.char)
    return numbers if size else array.array(code, numbers.tobytes())


def _wrong(where: str, value: Any, wanted: str) -> RosFault:
    return RosFault(f"{where} is {reprlib.repr(value)}. Give {wanted}.")
