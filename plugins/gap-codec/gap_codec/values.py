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

import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import msgpack  # type: ignore[import-untyped]

from gap_codec import arrays
from gap_core.errors import PipelineError, describe
from gap_core.values.walk import Walker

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


def _write(value: object, buffers: list[memoryview] | None) -> bytes:
    encoder = _Encoder(buffers)
    try:
        body: bytes = msgpack.packb(encoder.walk(value), default=_big_int, unicode_errors="surrogatepass")
    except ValueError as error:
        path = "value" + "".join(f"[{reprlib.repr(key)}]" for key in encoder.path)
        raise CodecError(
            f"Cannot encode {path if len(path) < 200 else path[:200] + '...'}: {error}."
        ) from None
    return body


def _big_int(value: int) -> Any:
    return msgpack.ExtType(_BIG_INT, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))


class _Encoder(Walker):
    """Puts a value in msgpack's own types. Left to itself, msgpack would turn some others into these."""

    max_depth = MAX_DEPTH
    unchanged = Walker.unchanged | {bytes}

    def __init__(self, buffers: list[memoryview] | None) -> None:
        super().__init__()
        self._buffers = buffers
        self.path: list[Any] = []
        """The keys that lead to the part at hand, or to the one that was refused."""

    def walk(self, value: Any) -> Any:
        if type(value) in self.unchanged or type(value) in (dict, list, tuple):
            return super().walk(value)
        kind, header, data = arrays.split(value)
        extension = _extension(kind, header, data, self._buffers)
        if kind != arrays.IMAGE or not (value.palette or value.info):
            return extension
        return _IMAGE, extension, arrays.palette_of(value), self.entry("info", value.info)

    def key(self, key: Any) -> Any:
        return key if type(key) is str else self.entry(key, key)

    def entry(self, key: Any, item: Any) -> Any:
        if type(item) in self.unchanged:
            return item
        self.path.append(key)
        encoded = self.walk(item)
        self.path.pop()
        return encoded

    def too_deep(self, value: Any) -> Any:
        cyclic = id(value) in self.enclosing
        raise ValueError("it contains itself" if cyclic else f"it is nested more than {MAX_DEPTH} deep")

    def mapping(self, value: Any, items: dict[Any, Any]) -> Any:
        if len(items) != len(value):
            raise ValueError("two of its keys have the same bytes")
        if len(value) > MAX_KEYS_PER_HASH:
            _check_keys(value)
        return items

    def sequence(self, value: Any, items: list[Any]) -> Any:
        return items if type(value) is list else (_TUPLE, *items)


def _check_keys(keys: Iterable[object]) -> None:
    hashes = [hash(key) for key in keys if type(key) is not str]
    if len(hashes) > MAX_NON_STRING_KEYS:
        raise ValueError(f"a dict has more than {MAX_NON_STRING_KEYS:,} keys that are not strings")
    if max(Counter(hashes).values(), default=0) > MAX_KEYS_PER_HASH:
        raise ValueError(f"a dict has more than {MAX_KEYS_PER_HASH} keys with one hash")


def _extension(kind: int, header: dict[str, Any], data: memoryview, buffers: list[memoryview] | None) -> Any:
    packed = msgpack.packb(header)
    if len(packed) > MAX_HEADER_BYTES:
        raise ValueError(f"its dtype takes more than {MAX_HEADER_BYTES:,} bytes to describe")
    head = bytes([kind]) + len(packed).to_bytes(4, "big") + packed
    if buffers is None or len(data) < MIN_BUFFER_BYTES:
        if len(head) + len(data) >= 1 << 32:
            raise ValueError("an inline array must be under 4 GiB")
        return msgpack.ExtType(_INLINE_ARRAY, head + data)
    buffers.append(data.toreadonly())
    return msgpack.ExtType(_BUFFERED_ARRAY, head)


def _parse(data: _Bytes, extension: Any = msgpack.ExtType, sequence: Any = None) -> Any:
    if len(data) > 256:
        # msgpack reserves room for the length that each list claims. This proves the claims first.
        checker = msgpack.Unpacker(max_buffer_size=len(data))
        checker.feed(data)
        checker.skip()
        del checker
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
        return arrays.complete_image(*items[1:])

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
        return arrays.BUILDERS[payload[0]](header, data)
