"""Finding the arrays in a value, and keeping each as it is at that moment. It loads with the first array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_trace.records import Arrays, Content, Copies, Keys

_LONGEST_PNG_SIDE = 1_000_000
"""libpng refuses more."""

_Candidate = tuple[Keys, str, list[NDArray[Any]]]
"""Where an asset is, its suffix, and its live arrays."""


def copy_assets(
    plain: Any, arrays: Arrays, copies: Copies, numbers: Iterator[int]
) -> list[tuple[Keys, Content]]:
    """The arrays in `copies` need no second copy, and the others are added to it."""
    candidates: list[_Candidate] = []
    _find(plain, arrays, (), candidates)
    found = []
    for at, suffix, parts in candidates:
        key = (suffix, *map(id, parts))
        if key not in copies:
            copies[key] = Content(next(numbers), suffix, [np.array(part, order="C") for part in parts]), parts
        found.append((at, copies[key][0]))
    return found


def _find(plain: Any, arrays: Arrays, at: Keys, found: list[_Candidate]) -> None:
    if id(plain) in arrays and _is_storable(array := arrays[id(plain)][1]):
        if suffix := _suffix(array, is_listed=type(plain) is list):
            found.append((at, suffix, [array]))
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


def _is_storable(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.size > 0 and _holds_only_numbers(array.dtype)


def _holds_only_numbers(dtype: np.dtype[Any]) -> bool:
    """Text belongs in the JSON, where a secret can be taken out, and objects would need pickle."""
    if dtype.names:
        return all(_holds_only_numbers(dtype[name].base) for name in dtype.names)
    return dtype.kind not in "SUOT"


def _cloud(plain: dict[str, Any], arrays: Arrays) -> dict[str, NDArray[Any]]:
    given = {key: arrays[id(plain[key])][1] for key in ("points", "colors") if id(plain.get(key)) in arrays}
    parts = {key: array for key, array in given.items() if _is_storable(array)}
    return parts if "points" in parts and parts["points"].shape[1:] == (3,) else {}


def _suffix(array: NDArray[Any], *, is_listed: bool) -> str | None:
    shape, dtype = array.shape, array.dtype
    if max(shape) <= _LONGEST_PNG_SIDE:
        if dtype.char == "B" and shape[2:] == (3,):
            return "rgb.png"
        if dtype.char in "B?" and len(shape) == 2:
            return "mask.png"
    if is_listed:
        return None  # A pose or a camera matrix, which the JSON holds in full.
    return "depth.npy" if dtype.kind == "f" and len(shape) == 2 else "array.npy"
