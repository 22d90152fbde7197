"""The value in openpi-0.1.2.msgpack. Run this where openpi-client is installed to write that file."""

from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("openpi-0.1.2.msgpack")
VALUE = {
    "image": np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[:, ::-1],
    "actions": np.arange(14, dtype=np.float32).reshape(7, 2).T / 8,
    "big_endian": np.array([1, -2], ">i4"),
    "empty": np.zeros((0, 7)),
    "no_axes": np.array(True),
    "words": np.array(["é", "ab"]),
    "scalars": [np.float32(0.5), np.int64(-3), np.bool_(True), np.uint8(200)],
    "plain": {"prompt": "pick it up", "raw": b"\x00", "none": None, "ms": 1.5},
}

if __name__ == "__main__":
    from openpi_client import msgpack_numpy

    FILE.write_bytes(msgpack_numpy.packb(VALUE))
