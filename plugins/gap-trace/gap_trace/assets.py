"""Finding the arrays in a value, and keeping each as it is at that moment. It loads with the first array."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_core.plain import SMALL_ARRAY, Arrays
from gap_core.secrets import Secrets
from gap_trace.backlog import Backlog
from gap_trace.records import Blob, Found, Seen, digest_of

_REMEMBERED = 1024
_REMEMBERED_ALIKE = 128
_SAMPLES = 61

_Keys = tuple[str | int, ...]
_Candidate = tuple[str, _Keys, str, list[NDArray[Any]]]


class Keeper:
    """One run's arrays. They are known by content, so one that was changed in place counts as new."""

    def __init__(self, backlog: Backlog, secrets: Secrets) -> None:
        self._backlog, self._secrets = backlog, secrets
        self._blobs: dict[tuple[object, ...], deque[Blob]] = {}
        self._lock = threading.Lock()

    def keep(self, plain: Any, arrays: Arrays, unchanged: Seen) -> list[Found]:
        """The arrays in `unchanged` need no second look. Those that are met here are added to it."""
        found = []
        for stem, at, ending, parts in _find(plain, arrays, "", ()):
            key = (ending, *map(id, parts))
            seen = unchanged.get(key)
            if seen is None or not seen[0].is_held:
                seen = unchanged[key] = self._blob(ending, parts), parts
            found.append((stem, at, seen[0]))
        return found

    def _blob(self, ending: str, parts: list[NDArray[Any]]) -> Blob:
        parts = [np.ascontiguousarray(self._secrets.redact(a) if a.dtype.kind in "SU" else a) for a in parts]
        # A few samples show that most arrays are new. Those are only copied here, and hashed by the writer.
        sketch = ending, *(part.ravel()[:: part.size // _SAMPLES + 1].tobytes() for part in parts)
        digest = digest_of(parts) if sketch in self._blobs else None
        with self._lock:
            alike = self._blobs[sketch] = self._blobs.pop(sketch, deque(maxlen=_REMEMBERED_ALIKE))
            blob = next((each for each in alike if each.is_held and each.digest == digest), None)
            if blob is None:
                alike.appendleft(blob := Blob(ending, [self._copy(part) for part in parts], digest))
            if len(self._blobs) > _REMEMBERED:
                del self._blobs[next(iter(self._blobs))]
        return blob

    def _copy(self, array: NDArray[Any]) -> NDArray[Any]:
        buffer = self._backlog.spare(array.nbytes)
        if buffer is None:
            buffer = np.empty(array.nbytes, np.uint8)
        self._backlog.hold(array.nbytes)
        copy: NDArray[Any] = np.ndarray(array.shape, array.dtype, buffer)
        copy[...] = array
        return copy


def _find(plain: Any, arrays: Arrays, stem: str, at: _Keys) -> Iterator[_Candidate]:
    if (array := _numbers(plain, arrays)) is not None:
        if ending := _ending(array):
            yield stem, at, ending, [array]
    elif type(plain) is dict:
        cloud = _cloud(plain, arrays) if "points" in plain else {}
        if cloud:
            yield stem, at, "cloud.npz", list(cloud.values())
        for key, item in plain.items():
            if key not in cloud and _may_hold_arrays(item, arrays):
                yield from _find(item, arrays, f"{stem}_{key}", (*at, key))
    elif type(plain) is list:
        for index, item in enumerate(plain):
            if _may_hold_arrays(item, arrays):
                yield from _find(item, arrays, f"{stem}_{_camera_name(item, at) or index}", (*at, index))


def _may_hold_arrays(plain: Any, arrays: Arrays) -> bool:
    return type(plain) is dict or type(plain) is list or id(plain) in arrays


def _numbers(plain: Any, arrays: Arrays) -> NDArray[Any] | None:
    array = arrays[id(plain)][1] if id(plain) in arrays else None
    return array if isinstance(array, np.ndarray) and not array.dtype.hasobject and array.size else None


def _cloud(plain: dict[str, Any], arrays: Arrays) -> dict[str, NDArray[Any]]:
    points, colors = (_numbers(plain.get(key), arrays) for key in ("points", "colors"))
    if points is None or points.shape[1:] != (3,):
        return {}
    return {"points": points} if colors is None else {"points": points, "colors": colors}


def _camera_name(item: Any, at: _Keys) -> str | None:
    is_camera = type(item) is dict and (at[-1:] == ("cameras",) or "rgb" in item or "depth" in item)
    return item["name"] if is_camera and type(item.get("name")) is str else None


def _ending(array: NDArray[Any]) -> str | None:
    if array.dtype == np.uint8 and array.shape[2:] == (3,):
        return "rgb.png"
    if array.dtype in (np.uint8, np.bool_) and array.ndim == 2:
        return "mask.png"
    if array.size < SMALL_ARRAY:
        return None  # A pose or a camera matrix, which the JSON holds in full.
    return "depth.npy" if array.dtype.kind == "f" and array.ndim == 2 else "array.npy"
