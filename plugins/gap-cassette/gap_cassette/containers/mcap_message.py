"""One record as the data of an MCAP message, laid out to compress well.

It is a 4-byte little-endian length, a msgpack list of `[size, shuffled]` for each part, and the parts: the
codec's body, then its buffers. A shuffled part has byte 0 of every 4 first, then byte 1, and so on.
"""

from __future__ import annotations

from typing import Any

import msgpack  # type: ignore[import-untyped]
import zstandard

import gap_codec as codec
from gap_cassette.containers import limits

ENCODING = "gap-codec"

_WIDTH = 4
_SAMPLE_BYTES = 1 << 14
_MAX_LAYOUT_BYTES = 1 << 20


def encode(record: dict[str, Any]) -> tuple[list[bytes | memoryview], bool]:
    """The pieces of the data, and whether any is shuffled. They share memory with the record's arrays."""
    body, buffers = codec.encode(record)
    limits.check_size(len(body) + sum(map(len, buffers)))
    limits.check_items(body)
    layout, parts = [(len(body), False)], list[bytes | memoryview]([body])
    for buffer in buffers:
        shuffled = _shuffling_helps(buffer)
        layout.append((len(buffer), shuffled))
        parts.append(_shuffle(buffer) if shuffled else buffer)
    packed = msgpack.packb(layout)
    return [len(packed).to_bytes(4, "little"), packed, *parts], any(shuffled for _, shuffled in layout)


def decode(data: memoryview) -> Any:
    start = 4 + int.from_bytes(data[:4], "little")
    if start > _MAX_LAYOUT_BYTES:
        raise ValueError("a message has too many parts")
    parts = []
    for size, shuffled in msgpack.unpackb(data[4:start]):
        if not 0 <= size <= len(data) - start:
            raise ValueError("a part lies outside its message")
        part = data[start : start + size]
        parts.append(_unshuffle(part) if shuffled else part)
        start += size
    limits.check_items(parts[0])
    return codec.decode(parts[0], parts[1:])


def _shuffling_helps(buffer: memoryview) -> bool:
    """It shrinks noisy floats and swells rounded ones, which no dtype tells apart, so a sample is tried."""
    if len(buffer) % _WIDTH:
        return False
    start = max(len(buffer) - _SAMPLE_BYTES, 0) // (2 * _WIDTH) * _WIDTH
    sample = buffer[start : start + _SAMPLE_BYTES]
    return len(zstandard.compress(_shuffle(sample), 1)) < 0.9 * len(zstandard.compress(sample, 1))


def _shuffle(buffer: memoryview) -> memoryview:
    import numpy as np

    return np.frombuffer(buffer, np.uint8).reshape(-1, _WIDTH).T.flatten().data


def _unshuffle(buffer: memoryview) -> memoryview:
    import numpy as np

    return np.stack(list(np.frombuffer(buffer, np.uint8).reshape(_WIDTH, -1)), axis=1).ravel().data
