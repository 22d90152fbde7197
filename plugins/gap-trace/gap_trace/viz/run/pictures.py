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
_SHORTEST_SIDE, _WIDEST_ASPECT = 16, 4
"""An array that is narrower or longer than this is a table, such as a trajectory."""
_MOST_CELLS, _MOST_PREVIEW_CELLS, _MOST_COLUMNS = 50_000, 1_000, 64
_TIMES = "\N{MULTIPLICATION SIGN}"

Picture = dict[str, Any]


def picture_of(asset: Asset, *, compact: bool = False) -> Picture:
    """`compact` gives up some detail for size. An asset that cannot be drawn gives its `fault`."""
    draw: Callable[[Any, bool], Picture] = _DRAWERS.get(asset.kind, _array)
    return _made_from(asset, lambda content: draw(content, compact))


def numbers_of(asset: Asset) -> Picture:
    """Any array as a table, whatever its picture is."""
    is_cloud = asset.kind == "cloud"
    return _made_from(
        asset, lambda content: _table(content["positions"] if is_cloud else content, _MOST_CELLS)
    )


def _made_from(asset: Asset, make: Callable[[Any], Picture]) -> Picture:
    if asset.file is None and not asset.thinned:
        return {"fault": f"The trace does not hold {asset.name}.", "missing": True}
    try:
        with np.errstate(all="ignore"):
            return make(asset.load())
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
    size = f"{image.width} {_TIMES} {image.height}"
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    if lossy:
        image.save(file, "WEBP", quality=88, method=1)
    else:
        image.save(file, "PNG", compress_level=1)
    kind, note = f"image/{'webp' if lossy else 'png'}", f"{size}, {note}" if note else size
    return {"image": encoded(file.getvalue()), "type": kind, "note": note}


def encoded(data: bytes) -> str:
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
        "points": encoded(centred.astype("<f4").tobytes()),
        "colors": encoded(shown.astype(np.uint8).tobytes()),
    }


def _table(array: NDArray[Any], most_cells: int) -> Picture:
    """A row for each index of the first axis. The cells are text, which keeps every digit of every type."""
    rows = array.reshape(len(array), -1)
    columns = min(rows.shape[1], _MOST_COLUMNS)
    shown = rows[: most_cells // columns, :columns]
    note = f"{array.dtype}[{_TIMES.join(map(str, array.shape))}]"
    if len(shown) < len(rows):
        note += f", the first {len(shown):,} rows"
    if columns < rows.shape[1]:
        note += f", the first {columns} numbers of a row"
    return {"rows": [[str(cell) for cell in row] for row in shown], "note": note}


def _array(array: NDArray[Any], compact: bool) -> Picture:
    """The trace goes by an array's type alone, so what it is a picture of is judged here by its shape too."""
    if array.dtype.kind == "f" and array.shape[1:] == (3,):
        return _cloud({"positions": array}, compact)
    pixels = array[0] if array.ndim == 4 and len(array) == 1 else array
    if pixels.ndim == 3 and len(pixels) in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, -1)
    short, long = sorted(pixels.shape[:2]) if pixels.ndim > 1 else (0, 0)
    if array.dtype.kind in "biuf" and short >= _SHORTEST_SIDE and long <= _WIDEST_ASPECT * short:
        if pixels.shape[2:] in ((3,), (4,)):
            return _colour(pixels, compact)
        if pixels.shape[2:] in ((), (1,)):
            plane = pixels.reshape(pixels.shape[:2])
            is_mask = array.dtype.kind in "bi" and len(np.unique(plane)) <= _MOST_LABELS
            return (_mask if is_mask else _depth)(plane, compact)
    return _table(array, _MOST_PREVIEW_CELLS)


def _colour(pixels: NDArray[Any], compact: bool) -> Picture:
    if pixels.dtype == np.uint8:
        return _image(pixels, lossy=compact)
    levels = np.nan_to_num(pixels.astype(float), posinf=0, neginf=0)
    low, high = min(levels.min(), 0), levels.max()
    high = next((usual for usual in (1, 255) if low == 0 and high <= usual), high)
    note = f"{pixels.dtype} from {low:.3g} to {high:.5g}"
    return _image(((levels - low) * 255 / (high - low)).round().astype(np.uint8), note, lossy=compact)


def _bytes(content: bytes, compact: bool) -> Picture:
    shown = repr(content[:_MOST_BYTES_SHOWN])
    return {
        "text": shown if len(content) <= _MOST_BYTES_SHOWN else f"{shown}...",
        "note": f"{len(content):,} bytes",
    }


_DRAWERS: dict[str, Callable[[Any, bool], Picture]] = {
    "rgb": _rgb,
    "mask": _mask,
    "cloud": _cloud,
    "bytes": _bytes,
}
