"""Reading an asset's file. A trace may come from anyone, and a small file may claim any size."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gap_core.errors import BadInput, describe

MAX_ASSET_BYTES = 256 * 2**20


def read_asset(file: Path) -> Any:
    try:
        if file.suffix == ".png":
            return _read_image(file)
        if file.suffix == ".bin":
            _check_size(file, file.stat().st_size)
            return file.read_bytes()
        if file.suffix == ".npz":
            with zipfile.ZipFile(file) as archive:
                _check_size(file, sum(_claimed_bytes(archive.open(name)) for name in archive.namelist()))
            with np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        _check_size(file, _claimed_bytes(file.open("rb")))
        return np.load(file, allow_pickle=False)
    except BadInput:
        raise
    except Exception as fault:  # Each of the decoders has errors of its own.
        raise BadInput(f"{file} is damaged ({describe(fault):.200}).") from fault


def _read_image(file: Path) -> NDArray[Any]:
    from PIL import Image

    with Image.open(file, formats=["PNG"]) as image:
        _check_size(file, image.width * image.height * len(image.getbands()))
        return np.asarray(image)


def _claimed_bytes(npy: IO[bytes]) -> int:
    formats = np.lib.format
    with npy:
        is_first = formats.read_magic(npy) == (1, 0)
        shape, _, dtype = (formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0)(npy)
    return abs(math.prod(shape)) * max(dtype.itemsize, 1)


def _check_size(file: Path, size: int) -> None:
    if size > MAX_ASSET_BYTES:
        raise BadInput(f"{file} holds {size >> 20:,} MiB, and gap reads up to {MAX_ASSET_BYTES >> 20}.")
