"""A note of the kind `motion`, as the arrays that the page draws in 3D. Lengths are metres."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import BadInput
from gap_trace.reader import Value
from gap_trace.viz.run.pictures import encoded
from gap_trace.viz.views.base import Json

_MOST_POINTS, _MOST_COMPACT_POINTS = 20_000, 5_000


def arm_in(note: Value) -> Json:
    def draw() -> Json:
        spheres = _array_at(note, "spheres")
        return {
            "fingertips": _packed(_array_at(note, "fingertips").reshape(-1, 3)),
            "spheres": [_packed(place.reshape(-1, 4)) for place in spheres],
        }

    return _or_fault(note, draw)


def obstacles_in(note: Value, *, compact: bool = False) -> Json:
    """Apart from the arm, since many motions share them, and a saved page then holds them once."""

    def cloud(key: str) -> Json:
        points = _array_at(note, key, "points").reshape(-1, 3)
        most = _MOST_COMPACT_POINTS if compact else _MOST_POINTS
        kept = points if len(points) <= most else np.random.default_rng(0).choice(points, most, replace=False)
        return {"points": _packed(kept), "count": len(points)}

    return _or_fault(note, lambda: {"seen": cloud("seen"), "hidden": cloud("hidden")})


def _or_fault(note: Value, draw: Callable[[], Json]) -> Json:
    try:
        return draw()
    except BadInput as fault:
        return {"fault": str(fault), "missing": any(not (each.file or each.thinned) for each in note.assets)}
    except (ValueError, TypeError, LookupError):
        return {"fault": "The note does not hold what that of a motion does."}


def _array_at(note: Value, *keys: str) -> NDArray[Any]:
    """A small array is a list in the data. A large one is an asset, and a cloud's lies at the dict around it."""
    for asset in note.assets:
        if asset.at == keys[:1]:
            content = asset.load()
            return np.asarray(content["positions"] if asset.kind == "cloud" else content, "<f4")
    data = note.data
    for key in keys:
        data = data[key]
    return np.asarray([] if str(data).startswith("<ndarray shape=(0,") else data, "<f4")


def _packed(array: NDArray[Any]) -> str:
    return encoded(array.tobytes())
