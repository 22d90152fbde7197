"""The most that is decoded from one asset. A trace may come from anyone, and a small file may claim any size."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from gap_core.errors import BadInput, describe

MAX_ASSET_BYTES = 256 * 2**20


def check_size(file: Path) -> None:
    """Raise `BadInput` unless the file's headers can be read, and promise no more than the limit."""
    try:
        size = _claimed_bytes(file)
    except Exception as fault:  # Each of the three formats has errors of its own.
        raise BadInput(f"{file} is damaged ({describe(fault):.200}).") from fault
    if size > MAX_ASSET_BYTES:
        raise BadInput(f"{file} holds {size >> 20:,} MiB, and gap reads up to {MAX_ASSET_BYTES >> 20}.")


def _claimed_bytes(file: Path) -> int:
    if file.suffix == ".png":
        from PIL import Image

        with Image.open(file, formats=["PNG"]) as image:
            return image.width * image.height * len(image.getbands())
    if file.suffix == ".npz":
        with zipfile.ZipFile(file) as archive:
            return sum(_array_bytes(archive.open(name)) for name in archive.namelist())
    return _array_bytes(file.open("rb"))


def _array_bytes(stream: IO[bytes]) -> int:
    formats = np.lib.format
    with stream:
        is_first = formats.read_magic(stream) == (1, 0)
        shape, _, dtype = (formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0)(
            stream
        )
    return abs(math.prod(shape)) * max(dtype.itemsize, 1)
