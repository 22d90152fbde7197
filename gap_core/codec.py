"""Values as bytes, without loss and without pickle: the format of the nodeset wire and of cassettes.

It takes None, bool, int, float, str, bytes, list, tuple and dict, numpy arrays and scalars, PIL images and
torch tensors. Anything else, a subclass included, is a `CodecError`. A tensor comes back on the CPU, and an
image that was opened from a file comes back as a plain `Image`.

The format is msgpack with these extensions:

1. An array: a kind byte, a 4-byte big-endian header length, a msgpack header `{dtype, shape, ...}`, the data.
2. The same without its data, which is the next buffer.
3. An int beyond 64 bits, signed and big-endian.
4. Empty, at the head of a list: the rest is a tuple.
5. Empty, at the head of a list: the rest is an image, its palette and its `info`.

Decoding takes time and memory in proportion to the input, at worst about 100 bytes for each byte. The
constants below are the limits. There is no checksum: a changed byte that leaves a valid value goes unnoticed.
"""

from __future__ import annotations

import math
import re
import reprlib
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, cast

import msgpack  # type: ignore[import-untyped]

from gap_core.errors import PipelineError, describe

__all__ = ["CodecError", "decode", "encode", "pack", "unpack"]

MAX_DEPTH = 200
"""Levels of nesting that can be encoded. Decoding stops at msgpack's own limit of 1,024."""
MAX_HEADER_BYTES = 1 << 16
"""An array's header, which only a structured dtype of thousands of fields could fill."""
MAX_NON_STRING_KEYS = 100_000
"""In one dict. Unlike a string's, the hashes of these can be chosen so as to make a dict slow."""
MAX_KEYS_PER_HASH = 256
MIN_BUFFER_BYTES = 1 << 14
"""`encode` leaves a smaller array in the body, where it costs less than a buffer of its own."""

_Bytes: TypeAlias = bytes | bytearray | memoryview

_INLINE_ARRAY, _BUFFERED_ARRAY, _BIG_INT = 1, 2, 3
_TUPLE, _IMAGE = msgpack.ExtType(4, b""), msgpack.ExtType(5, b"")
_NDARRAY, _TENSOR, _PIXELS, _SCALAR = range(4)
_PLAIN = frozenset({type(None), bool, float, str, bytes})
_DTYPE_NAME = r"[<>|=]?[A-Za-z?]+\d{0,8}(\[([1-9]\d{0,8})?[A-Za-z]+\])?"
_TORCH_DTYPE_NAME = r"bool|u?int(8|16|32|64)|b?float\d+|float8_\w+|complex\d+"


class CodecError(PipelineError):
    """A value cannot be encoded without loss, or bytes cannot be decoded."""


def encode(value: object) -> tuple[bytes, list[memoryview]]:
    """A msgpack body, and the data of the large arrays as flat, read-only views of bytes.

    The views share memory with contiguous arrays, so send them before those change.
    """
    buffers: list[memoryview] = []
    return _write(value, buffers), buffers


def pack(value: object) -> bytes:
    """One blob, with every array (of under 4 GiB) inline."""
    return _write(value, None)


def decode(body: _Bytes, buffers: Sequence[_Bytes]) -> Any:
    """Reverse `encode`. Arrays are writable: one takes over a writable buffer, and copies any other."""
    reader = _Reader(buffers)
    try:
        value = _parse(body, reader.extension, reader.sequence)
        if reader.loose_markers or reader.buffers:
            raise ValueError("a marker or a buffer belongs to no value")
    except ImportError as error:
        raise CodecError(f"Cannot decode a value that needs {error.name}: install it here.") from error
    except Exception as error:
        raise CodecError(f"Cannot decode corrupt or unknown data ({describe(error)[:200]}).") from error
    return value


def unpack(data: _Bytes) -> Any:
    """Reverse `pack`."""
    return decode(data, ())


class _Refused(Exception):
    """Gathers the path to a value as it unwinds, so that a good value pays nothing for paths."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.steps: list[tuple[object, str]] = []

    def __str__(self) -> str:
        path, seen = "value", set()
        for container, step in reversed(self.steps):
            if id(container) in seen:
                return f"{path}: it contains itself"
            seen.add(id(container))
            path += step
        return f"{path if len(path) < 200 else path[:200] + '...'}: {self.reason}"


def _write(value: object, buffers: list[memoryview] | None) -> bytes:
    try:
        body: bytes = msgpack.packb(_lower(value, buffers, 0), unicode_errors="surrogatepass")
    except _Refused as refusal:
        raise CodecError(f"Cannot encode {refusal}.") from None
    except ValueError as error:
        raise CodecError(f"Cannot encode the value: {error}.") from error
    return body


def _lower(value: Any, buffers: list[memoryview] | None, depth: int) -> Any:
    """`value` in msgpack's own types. Left to itself, msgpack would turn some others into these."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is int:
        if -(1 << 63) <= value < 1 << 64:
            return value
        return msgpack.ExtType(_BIG_INT, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))
    if depth >= MAX_DEPTH:
        raise _Refused(f"it is nested more than {MAX_DEPTH} deep")
    depth += 1
    if kind is dict:
        return _lower_dict(value, buffers, depth)
    if kind is not list and kind is not tuple:
        return _lower_foreign(value, buffers, depth)
    items = []
    try:
        for item in value:
            items.append(item if type(item) in _PLAIN else _lower(item, buffers, depth))
    except _Refused as refusal:
        refusal.steps.append((value, f"[{len(items)}]"))
        raise
    return items if kind is list else (_TUPLE, *items)


def _lower_dict(value: dict[Any, Any], buffers: list[memoryview] | None, depth: int) -> dict[Any, Any]:
    entries = {}
    try:
        for key, item in value.items():
            lowered = key if type(key) is str else _lower(key, buffers, depth)
            entries[lowered] = item if type(item) in _PLAIN else _lower(item, buffers, depth)
    except _Refused as refusal:
        refusal.steps.append((value, f"[{reprlib.repr(key)}]"))
        raise
    if len(entries) != len(value):
        raise _Refused("two of its keys have the same bytes")
    if len(value) > MAX_KEYS_PER_HASH:
        _check_keys(value)
    return entries


def _check_keys(keys: Iterable[object]) -> None:
    hashes = [hash(key) for key in keys if type(key) is not str]
    if len(hashes) > MAX_NON_STRING_KEYS:
        raise _Refused(f"a dict has more than {MAX_NON_STRING_KEYS:,} keys that are not strings")
    if max(Counter(hashes).values(), default=0) > MAX_KEYS_PER_HASH:
        raise _Refused(f"a dict has more than {MAX_KEYS_PER_HASH} keys with one hash")


def _lower_foreign(value: Any, buffers: list[memoryview] | None, depth: int) -> Any:
    # A value of a library's type can exist only once that library has been imported.
    kind, loaded = type(value), sys.modules.get
    if kind is getattr(loaded("numpy"), "ndarray", None):
        return _extension(_NDARRAY, *_split_array(value), buffers)
    if isinstance(value, getattr(loaded("numpy"), "generic", ())) and kind.__module__ == "numpy":
        array = sys.modules["numpy"].asarray(value)
        if isinstance(value, str | bytes) and len(array[()]) != len(value):
            raise _Refused("numpy drops the NULs at the end of a string. Use str or bytes")
        return _extension(_SCALAR, *_split_array(array), buffers)
    if kind is getattr(loaded("torch"), "Tensor", None):
        return _extension(_TENSOR, *_split_tensor(value), buffers)
    if isinstance(value, getattr(loaded("PIL.Image"), "Image", ())) and kind.__module__.startswith("PIL."):
        return _lower_image(value, buffers, depth)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    raise _Refused(f"its type is {name}. Convert it to a plain dict, list, tuple, number, string or array")


def _extension(kind: int, header: dict[str, Any], data: memoryview, buffers: list[memoryview] | None) -> Any:
    packed = msgpack.packb(header)
    if len(packed) > MAX_HEADER_BYTES:
        raise _Refused(f"its dtype takes more than {MAX_HEADER_BYTES:,} bytes to describe")
    head = bytes([kind]) + len(packed).to_bytes(4, "big") + packed
    if buffers is None or len(data) < MIN_BUFFER_BYTES:
        if len(head) + len(data) >= 1 << 32:
            raise _Refused("an inline array must be under 4 GiB")
        return msgpack.ExtType(_INLINE_ARRAY, head + data)
    buffers.append(data.toreadonly())
    return msgpack.ExtType(_BUFFERED_ARRAY, head)


def _split_array(array: Any) -> tuple[dict[str, Any], memoryview]:
    header = {"dtype": _describe_dtype(array.dtype), "shape": array.shape}
    if array.flags.fnc:
        header["order"] = "F"
    return header, memoryview(array.ravel("A").view("u1") if array.nbytes else b"")


def _describe_dtype(dtype: Any) -> Any:
    # isbuiltin is 2 for another library's dtype, whose name would read back as raw bytes.
    if dtype.hasobject or dtype.isbuiltin == 2 or dtype.metadata or dtype.type.__name__ == "record":
        raise _Refused(f"its dtype, {dtype}, is more than plain data. Convert it with astype() or tolist()")
    if dtype.subdtype:
        return [_describe_dtype(dtype.base), dtype.shape]
    if dtype.names is None:
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    titles = [field[2] if len(field) > 2 else None for field in fields]
    if any(type(title) not in _PLAIN for title in titles):
        raise _Refused("its dtype has a field whose title is not a string")
    return {
        "names": dtype.names,
        "formats": [_describe_dtype(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "titles": titles,
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def _split_tensor(tensor: Any) -> tuple[dict[str, Any], memoryview]:
    torch, dtype = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta
    if not dense or not re.fullmatch(_TORCH_DTYPE_NAME, dtype):
        raise _Refused("it is a sparse, nested, quantized or meta tensor. Convert it to a dense one")
    header: dict[str, Any] = {"dtype": dtype, "shape": tuple(tensor.shape)}
    if tensor.requires_grad:
        header["requires_grad"] = True
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().as_strided([tensor.numel()], [1])
    return header, memoryview(flat.view(torch.uint8).numpy())


def _lower_image(image: Any, buffers: list[memoryview] | None, depth: int) -> Any:
    import numpy as np

    if not image.width or not image.height:
        raise _Refused("it is an image with no pixels")
    try:
        image.load()
    except (OSError, ValueError) as error:
        raise _Refused(f"its pixels cannot be read ({error})") from error
    header, data = _split_array(np.asarray(image))
    pixels = _extension(_PIXELS, {**header, "mode": image.mode}, data, buffers)
    palette = image.palette and (bytes(image.getpalette(image.palette.mode)), image.palette.mode)
    if not palette and not image.info:
        return pixels
    try:
        return (_IMAGE, pixels, palette, _lower(image.info, buffers, depth))
    except _Refused as refusal:
        refusal.steps.append((image, ".info"))
        raise


def _parse(data: _Bytes, extension: Any = msgpack.ExtType, sequence: Any = None) -> Any:
    if len(data) > 256:
        # msgpack reserves room for the length that each list claims. This proves the claims first.
        scout = msgpack.Unpacker(max_buffer_size=len(data))
        scout.feed(data)
        scout.skip()
        del scout
    return msgpack.unpackb(
        data,
        ext_hook=extension,
        list_hook=sequence,
        object_pairs_hook=_build_dict,
        strict_map_key=False,
        unicode_errors="surrogatepass",
        timestamp=2,  # msgpack's own extension cannot be switched off; this makes it a plain int.
    )


def _build_dict(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    pairs = list(pairs)
    if len(pairs) > MAX_KEYS_PER_HASH:
        _check_keys(key for key, _ in pairs)
    built = dict(pairs)
    if len(built) != len(pairs):
        raise ValueError("a dict repeats a key")
    return built


class _Reader:
    """The hooks that msgpack calls while it reads one body."""

    def __init__(self, buffers: Sequence[_Bytes]) -> None:
        self.buffers = list(reversed(buffers))
        self.loose_markers = 0

    def sequence(self, items: list[Any]) -> Any:
        if not items or type(items[0]) is not msgpack.ExtType:
            return items
        self.loose_markers -= 1
        if items[0] is _TUPLE:
            return tuple(items[1:])
        _, image, palette, info = items
        if palette:
            colours, mode = palette
            image.putpalette(memoryview(colours).tobytes(), mode)  # PIL would take a number as a length.
            image.load()
        image.info.update(info.items())
        return image

    def extension(self, code: int, payload: bytes) -> Any:
        if code in (_TUPLE.code, _IMAGE.code) and not payload:
            self.loose_markers += 1
            return _TUPLE if code == _TUPLE.code else _IMAGE
        if code == _BIG_INT:
            return int.from_bytes(payload, "big", signed=True)
        if code not in (_INLINE_ARRAY, _BUFFERED_ARRAY):
            raise ValueError(f"extension {code} is unknown; a newer gap may have written it")
        header_bytes = int.from_bytes(payload[1:5], "big")
        if header_bytes > min(MAX_HEADER_BYTES, len(payload) - 5):
            raise ValueError("an array's header is too long")
        header, data = _parse(payload[5 : 5 + header_bytes]), memoryview(payload)[5 + header_bytes :]
        if code == _BUFFERED_ARRAY:
            if data or not self.buffers:
                raise ValueError("an array's buffer is missing")
            data = memoryview(self.buffers.pop()).cast("B")
        return _BUILDERS[payload[0]](header, data)


def _claim(shape: list[int], itemsize: int, data: memoryview) -> Any:
    """`data` as writable, aligned bytes, once it is known to fill `shape`."""
    import numpy as np

    if len(shape) > 64 or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("an array's shape is not a list of sizes")
    if math.prod(shape) * itemsize != len(data):
        raise ValueError(f"{len(data)} bytes do not fit an array of shape {shape}")
    raw = np.frombuffer(data, np.uint8)
    return raw.copy() if data.readonly or raw.ctypes.data % math.gcd(itemsize, 16) else raw


def _build_dtype(description: Any) -> Any:
    import numpy as np

    if type(description) is list:
        base, shape = description
        return np.dtype((_build_dtype(base), tuple(shape)))
    if type(description) is dict:
        formats = [_build_dtype(each) for each in description["formats"]]
        # numpy's own check of this can overflow.
        ends = (offset + each.itemsize for offset, each in zip(description["offsets"], formats, strict=True))
        if max(ends, default=0) > description["itemsize"]:
            raise ValueError("a field lies outside its record")
        if any(type(title) not in _PLAIN for title in description.get("titles", ())):
            raise ValueError("a field's title is not a string")
        return np.dtype(cast(Any, description | {"formats": formats}))
    if not re.fullmatch(_DTYPE_NAME, description) or (dtype := np.dtype(description)).hasobject:
        raise ValueError(f"{description!r} is not a plain dtype")
    return dtype


def _build_array(header: dict[str, Any], data: memoryview) -> Any:
    import numpy as np

    dtype, shape = _build_dtype(header["dtype"]), header["shape"]
    return np.ndarray(shape, dtype, _claim(shape, dtype.itemsize, data), order=header.get("order", "C"))


def _build_scalar(header: dict[str, Any], data: memoryview) -> Any:
    return _build_array(header, data).reshape(())[()]


def _build_tensor(header: dict[str, Any], data: memoryview) -> Any:
    name, shape = header["dtype"].removeprefix("torch."), header["shape"]
    if not re.fullmatch(_TORCH_DTYPE_NAME, name):
        raise ValueError(f"{name!r} is not a plain dtype")
    import torch  # type: ignore[import-not-found, unused-ignore]

    dtype = getattr(torch, name)
    raw = _claim(shape, dtype.itemsize, data)
    flat = torch.frombuffer(raw, dtype=dtype) if len(raw) else torch.empty(0, dtype=dtype)
    return flat.reshape(shape).requires_grad_(header.get("requires_grad", False))


def _build_image(header: dict[str, Any], data: memoryview) -> Any:
    pixels, mode = _build_array(header, data), header.get("mode")
    if not pixels.nbytes:
        raise ValueError("an image has no pixels")
    from PIL import Image  # type: ignore[import-not-found, unused-ignore]

    # An array alone does not tell RGB from HSV, say. For mode 1 it has a byte for each bit.
    if mode in (None, "1"):
        return Image.fromarray(pixels).copy()
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels)


_BUILDERS = {_NDARRAY: _build_array, _TENSOR: _build_tensor, _PIXELS: _build_image, _SCALAR: _build_scalar}
