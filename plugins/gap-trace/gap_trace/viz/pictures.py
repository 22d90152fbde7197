"""An asset as something that a page can draw: an image, or a sample of points."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gap_core.errors import BadInput
from gap_trace.reader import Asset

_VIRIDIS = ("440154", "472d7b", "3b528b", "2c728e", "21918c", "28ae80", "5ec962", "addc30", "fde725")
_LABEL_COLOURS = ("ff9f1a", "56b4e9", "f0e442", "cc79a7", "009e73", "0072b2", "d55e00")
_MOST_LABELS = 32
_MOST_POINTS, _MOST_COMPACT_POINTS = 60_000, 8_000
_MOST_BYTES_SHOWN = 200
_LONGEST_SIDE = 4096

Picture = dict[str, Any]


def picture_of(asset: Asset, *, compact: bool = False) -> Picture:
    """`compact` gives up some detail for size. An asset that cannot be drawn gives its `fault`."""
    if asset.file is None and not asset.thinned:
        return {"fault": f"The trace does not hold {asset.name}.", "missing": True}
    draw: Callable[[Any, bool], Picture] = _DRAWERS.get(asset.kind, _array)
    try:
        with np.errstate(all="ignore"):
            return draw(asset.load(), compact)
    except BadInput as fault:
        return {"fault": str(fault)}
    except (ValueError, TypeError, LookupError, AttributeError, OSError):
        return {"fault": f"{asset.name} does not hold what its name says."}


def size_of(asset: Asset) -> tuple[int, int] | None:
    """An image's width and height, from its header alone."""
    try:
        with Image.open(asset.file or "", formats=["PNG"]) as image:
            return image.size
    except Exception:  # `picture_of` says what is wrong with it.
        return None


def _colours(codes: tuple[str, ...]) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex("".join(codes)), np.uint8).reshape(-1, 3)


def _scale(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    steps, stops = np.linspace(0, 1, 256), np.linspace(0, 1, len(_VIRIDIS))
    table = np.stack([np.interp(steps, stops, part) for part in _colours(_VIRIDIS).T], -1).astype(np.uint8)
    shares = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    coloured: NDArray[np.uint8] = table[(shares * 255).astype(np.uint8)]
    return coloured


def _image(pixels: NDArray[np.uint8], note: str = "", *, lossy: bool = False) -> Picture:
    image, file = Image.fromarray(pixels), io.BytesIO()
    size = f"{image.width} \N{MULTIPLICATION SIGN} {image.height}"
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    if lossy:
        image.save(file, "WEBP", quality=88, method=1)
    else:
        image.save(file, "PNG", compress_level=1)
    kind, note = f"image/{'webp' if lossy else 'png'}", f"{size}, {note}" if note else size
    return {"image": _encoded(file.getvalue()), "type": kind, "note": note}


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _rgb(pixels: NDArray[np.uint8], compact: bool) -> Picture:
    return _image(pixels, lossy=compact)


def _mask(mask: NDArray[Any], compact: bool) -> Picture:
    """A tint with a solid rim, and a colour for each label. Many levels make it a grey image instead."""
    labels, inside = np.unique(mask), mask != 0
    if len(labels) > _MOST_LABELS:
        return _image(mask, "grey", lossy=compact)
    rim = np.zeros(mask.shape, bool)
    for axis in 0, 1:
        for shift in -2, -1, 1, 2:
            rim |= mask != np.roll(mask, shift, axis)
    colours = _colours(_LABEL_COLOURS)[np.searchsorted(labels[labels != 0], mask) % len(_LABEL_COLOURS)]
    opacity = (inside * np.where(rim, 255, 115)).astype(np.uint8)
    note = f"{np.count_nonzero(inside):,} set ({inside.mean():.1%})" if inside.any() else "empty"
    return {**_image(np.dstack([colours, opacity]), note), "overlay": True}


def _depth(depth: NDArray[Any], compact: bool) -> Picture:
    """Zero, NaN and infinity are a camera's ways to say that it has no reading, so they are left clear."""
    measured = np.isfinite(depth) & (depth != 0)
    if not measured.any():
        return {"fault": "No readings: every value is zero, NaN or infinite."}
    low, high = map(float, np.percentile(depth[measured], (1, 99)))
    pixels = np.dstack([_scale(depth, low, high), measured * np.uint8(255)])
    note = "" if measured.all() else f"{1 - measured.mean():.1%} unread"
    return {**_image(pixels, note, lossy=compact), "range": [low, high]}


def _cloud(arrays: dict[str, NDArray[Any]], compact: bool) -> Picture:
    points, colours = arrays["positions"].reshape(-1, 3), arrays.get("colors")
    kept = np.flatnonzero(np.isfinite(points.astype("<f4")).all(axis=1))
    if not len(kept):
        return {"fault": "It has no finite point."}
    note, most = f"{len(points):,} points", _MOST_COMPACT_POINTS if compact else _MOST_POINTS
    bounds = [points[kept].min(axis=0).tolist(), points[kept].max(axis=0).tolist()]
    if len(kept) > most:
        kept, note = np.random.default_rng(0).choice(kept, most, replace=False), f"{most:,} of {note}"
    low, high = np.percentile(points[kept], (1, 99), axis=0)
    picture: Picture = {"note": note, "bounds": bounds}
    if colours is not None and colours.shape == points.shape:
        levels = np.nan_to_num(colours[kept].astype(float))
        shown = (levels * (255 if colours.dtype.kind == "f" and levels.max() <= 1 else 1)).clip(0, 255)
    else:
        shown, picture["range"] = _scale(points[kept, 2], low[2], high[2]), [float(low[2]), float(high[2])]
    centred = (points[kept] - (low + high) / 2) / (np.linalg.norm(high - low) or 1)
    return picture | {
        "points": _encoded(centred.astype("<f4").tobytes()),
        "colors": _encoded(shown.astype(np.uint8).tobytes()),
    }


def _array(array: NDArray[Any], compact: bool) -> Picture:
    text = np.array2string(array, precision=4, threshold=50, edgeitems=3, max_line_width=60)
    return {"text": text[:4000], "note": f"{array.dtype} {array.shape}"}


def _bytes(content: bytes, compact: bool) -> Picture:
    shown = repr(content[:_MOST_BYTES_SHOWN])
    return {
        "text": shown if len(content) <= _MOST_BYTES_SHOWN else f"{shown}...",
        "note": f"{len(content):,} bytes",
    }


def _table_or_depth(array: NDArray[Any], compact: bool) -> Picture:
    """Every large 2-D array of floats is stored as depth, bare N x 3 points and trajectories included."""
    if array.shape[1] == 3:
        return _cloud({"positions": array}, compact)
    return (_array if min(array.shape) < 8 else _depth)(array, compact)


_DRAWERS: dict[str, Callable[[Any, bool], Picture]] = {
    "rgb": _rgb,
    "mask": _mask,
    "depth": _table_or_depth,
    "cloud": _cloud,
    "bytes": _bytes,
}
