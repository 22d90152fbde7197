"""Fitted spheres, kept on disk because fitting a whole arm takes a second or two."""

from __future__ import annotations

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

import numpy as np

from gap_motion import fitting
from gap_motion.arrays import Array


def stored_cover(points: Array, tolerance_m: float) -> Array:
    """`cover_points`, from the cache if it is there. A cache that is damaged or cannot be written costs only time."""
    digest = hashlib.sha256(Path(fitting.__file__).read_bytes() + np.append(points, tolerance_m).tobytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gap", "spheres")  # noqa: PTH111
    path = folder / digest.hexdigest()[:32]
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if data[:32] == hashlib.sha256(data[32:]).digest():
            return np.frombuffer(data[32:], "<f8").reshape(-1, 4)
    spheres = fitting.cover_points(points, tolerance_m)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        data, partial = spheres.astype("<f8").tobytes(), folder / uuid.uuid4().hex
        partial.write_bytes(hashlib.sha256(data).digest() + data)
        partial.replace(path)
    return spheres
