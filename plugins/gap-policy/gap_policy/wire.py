"""openpi's encoding: msgpack, with numpy values as marked maps."""

from __future__ import annotations

from typing import Any

import msgpack  # type: ignore[import-untyped]
import numpy as np

# Objects would be pointers, and openpi refuses records and complex numbers.
_REFUSED_KINDS = "OVc"


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_pack_numpy)
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, object_hook=_unpack_numpy)


def _pack_numpy(value: Any) -> dict[bytes, Any]:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    dtype = _checked(value.dtype).str
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": dtype}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": dtype, b"shape": value.shape}


def _unpack_numpy(entry: dict[Any, Any]) -> Any:
    if b"__ndarray__" in entry:
        return np.frombuffer(bytearray(memoryview(entry[b"data"])), _checked(entry[b"dtype"])).reshape(
            entry[b"shape"]
        )
    if b"__npgeneric__" in entry:
        # Through np.array, as np.bytes_(n) would allocate n bytes.
        return np.array(entry[b"data"]).astype(_checked(entry[b"dtype"]).type)[()]
    return entry


def _checked(name: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(name)
    if dtype.kind in _REFUSED_KINDS:
        raise TypeError(f"the dtype {dtype} is not allowed")
    return dtype
