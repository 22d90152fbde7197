"""Writing an asset's arrays to its file."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from gap_core.values.secrets import Secrets
from gap_trace.values.content import Content


def digest_of(arrays: list[NDArray[Any]]) -> str:
    hasher = xxhash.xxh3_128()
    for array in arrays:
        hasher.update(f"{array.shape}{array.dtype.str}".encode())
        hasher.update(array.view("uint8").data)
    return hasher.hexdigest()


def write_content(file: BinaryIO, content: Content, secrets: Secrets, *, compress: bool) -> None:
    first = content.arrays[0]
    if content.suffix == "rgb.png":
        file.write(_png(first, compress=compress))
    elif content.suffix == "mask.png":  # A mask compresses in no time.
        file.write(_png(first * np.uint8(255) if first.dtype == np.bool_ else first, compress=True))
    elif content.suffix == "bytes.bin":
        file.write(secrets.redact(first.tobytes()))
    elif content.suffix == "cloud.npz":
        named: dict[str, Any] = dict(zip(("positions", "colors"), content.arrays, strict=False))
        np.savez(file, **named)
    else:
        np.save(file, first, allow_pickle=False)


def _png(image: NDArray[Any], *, compress: bool) -> bytes | bytearray:
    # Pillow tries every row filter on every row, and so can barely keep up with one camera.
    from imagecodecs import PNG, png_encode

    if compress:
        return png_encode(image, level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.UP)
    return png_encode(image, level=0, filter=PNG.FILTER.NONE)
