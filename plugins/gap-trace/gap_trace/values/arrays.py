"""Finding the arrays in a value, and keeping each as it is at that moment. It loads with the first array."""

from __future__ import annotations

import weakref
from collections import deque
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_trace.layout import Keys
from gap_trace.values.content import Arrays, Content, Copies

_FRAME_BYTES = range(2**18, 2**23)
_LONGEST_PNG_SIDE = 1_000_000
"""libpng refuses more."""

_Candidate = tuple[Keys, str, list[NDArray[Any]]]
"""Where an asset is, its suffix, and its live arrays."""


def as_array(value: Any) -> Any:
    """A tensor's or an image's numbers, or None if it holds more than those, or they may lie on a disk."""
    if any(hasattr(type(value), name) for name in ("index", "unit", "units")) and not isinstance(
        value, np.generic
    ):
        return None
    if isinstance(value, np.ndarray | np.generic):
        return value
    if not (hasattr(value, "tolist") or hasattr(type(value), "__array_interface__")):
        return None
    try:
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, RuntimeError):  # It is on a GPU, or of a type that numpy lacks.
        return np.array(value.tolist())


def copy_assets(plain: Any, arrays: Arrays, copies: Copies) -> list[tuple[Keys, Content]]:
    """The arrays in `copies` need no second copy, and the others are added to it."""
    candidates: list[_Candidate] = []
    _find(plain, arrays, (), candidates)
    found = []
    for at, suffix, parts in candidates:
        key = (suffix, *map(id, parts))
        if key not in copies:
            copies[key] = Content(suffix, list(map(_copy, parts))), parts
        found.append((at, copies[key][0]))
    return found


def _copy(array: Any) -> NDArray[Any]:
    if isinstance(array, bytes):
        return np.frombuffer(array, np.uint8)
    if array.nbytes not in _FRAME_BYTES:
        return np.array(array, order="C")
    # A frame takes three times as long to copy into fresh pages as into those of an earlier one.
    free = _free_buffers(array.nbytes)
    try:
        buffer = free.pop()
    except IndexError:
        buffer = bytearray(array.nbytes)
    copy = np.ndarray(array.shape, array.dtype, buffer)
    copy[...] = np.asarray(array)
    weakref.finalize(copy, free.append, buffer)
    return copy


@lru_cache(maxsize=4)
def _free_buffers(size: int) -> deque[bytearray]:
    return deque(maxlen=4)


def _find(plain: Any, arrays: Arrays, at: Keys, found: list[_Candidate]) -> None:
    if id(plain) in arrays:
        _, array = arrays[id(plain)]
        if suffix := _suffix(array, is_listed=type(plain) is list):
            found.append((at, suffix, [array]))
            if hasattr(array, "mask"):
                mask = np.ma.getmaskarray(array)
                found.append(((*at, "mask"), _suffix(mask, is_listed=False) or "array.npy", [mask]))
    elif type(plain) is dict:
        cloud = _cloud(plain, arrays) if "points" in plain else {}
        if cloud:
            found.append((at, "cloud.npz", list(cloud.values())))
        for key, item in plain.items():
            if (type(item) is dict or type(item) is list or id(item) in arrays) and key not in cloud:
                _find(item, arrays, (*at, key), found)
    elif type(plain) is list:
        for index, item in enumerate(plain):
            if type(item) is dict or type(item) is list or id(item) in arrays:
                _find(item, arrays, (*at, index), found)


def holds_only_numbers(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return all(holds_only_numbers(dtype[name].base) for name in dtype.names)
    return dtype.kind not in "SUOT"


def _cloud(plain: dict[str, Any], arrays: Arrays) -> dict[str, NDArray[Any]]:
    given = {key: arrays[id(plain[key])][1] for key in ("points", "colors") if id(plain.get(key)) in arrays}
    parts = {key: array for key, array in given.items() if _fits_a_cloud(array)}
    return parts if "points" in parts and parts["points"].shape[1:] == (3,) else {}


def _fits_a_cloud(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.size > 0 and not hasattr(array, "mask")


def _suffix(array: Any, *, is_listed: bool) -> str | None:
    if isinstance(array, bytes):
        return "bytes.bin" if array else None
    if not array.size:
        return None
    shape, dtype = array.shape, array.dtype
    if max(shape) <= _LONGEST_PNG_SIDE:
        if dtype.char == "B" and shape[2:] == (3,):
            return "rgb.png"
        if dtype.char in "B?" and len(shape) == 2:
            return "mask.png"
    if is_listed:
        return None  # A pose or a camera matrix, which the JSON holds in full.
    return "depth.npy" if dtype.kind == "f" and len(shape) == 2 else "array.npy"
