"""Writing an asset's arrays to its file."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng  # It stores a frame six times as fast as zlib does.

_NO_FILTER, _UP_FILTER = 0, 2


def write_asset(file: BinaryIO, ending: str, arrays: list[NDArray[Any]], *, hurry: bool) -> None:
    if ending.endswith(".png"):
        _write_png(file, arrays[0], hurry=hurry and ending == "rgb.png")  # A mask compresses at once.
    elif ending.endswith(".npz"):
        named: dict[str, Any] = dict(zip(("positions", "colors"), arrays, strict=False))
        np.savez(file, **named)
    else:
        np.save(file, arrays[0], allow_pickle=False)


def _write_png(file: BinaryIO, image: NDArray[Any], *, hurry: bool) -> None:
    # Pillow always tries every row filter, which makes even an uncompressed frame twenty times as slow.
    height, width = image.shape[:2]
    pixels = (image * np.uint8(255) if image.dtype == np.bool_ else image).reshape(height, -1)
    rows = np.empty((height, 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[:, 1:] = _NO_FILTER if hurry else _UP_FILTER, pixels
    if not hurry:
        rows[1:, 1:] -= pixels[:-1]
    deflate = zlib_ng.compressobj(0 if hurry else 1, strategy=zlib_ng.Z_RLE)
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if image.ndim == 3 else 0, 0, 0, 0)
    file.write(b"\x89PNG\r\n\x1a\n")
    body = [(b"IDAT", deflate.compress(rows.data)), (b"IDAT", deflate.flush())]
    for kind, data in (b"IHDR", header), *body, (b"IEND", b""):
        file.writelines(
            [
                struct.pack(">I", len(data)),
                kind,
                data,
                struct.pack(">I", zlib_ng.crc32(data, zlib_ng.crc32(kind))),
            ]
        )
