"""Undoing the compression that rosbag2 applies to whole files or to single messages."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC = b"\x28\xb5\x2f\xfd"


def decompress_file(path: Path, target: Path) -> None:
    with zstd.open(path) as compressed, target.open("wb") as plain:
        shutil.copyfileobj(compressed, plain)


def decompress_cdr(payload: bytes) -> bytes:
    """Only a bag's metadata.yaml says that its messages are compressed, but CDR always begins with a zero."""
    return zstd.decompress(payload) if payload[:4] == _MAGIC else payload
