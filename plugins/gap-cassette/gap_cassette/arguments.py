"""What is kept of a call's arguments, and how two sets of them are compared."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import hashlib
import math
import numbers
import os
import reprlib
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any, NamedTuple

import attrs

from gap_core.plain import listed_size
from gap_core.secrets import REDACTED, Secrets, is_secret_key

ABSOLUTE_TOLERANCE = 1e-5
RELATIVE_TOLERANCE = 1e-6
MAX_WHOLE = 1024
"""An array of more elements, or a longer bytes value, is kept as a fingerprint."""

_EXACT = frozenset({type(None), bool, int, float, str})
_DATA = (
    type(None),
    str,
    bytes,
    bytearray,
    numbers.Number,
    enum.Enum,
    os.PathLike,
    datetime.date,
    datetime.timedelta,
)
_MAX_OBJECT_DEPTH = 16
_MISSING: Any = object()
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120


def summarise(value: Any) -> Any:
    """A snapshot in dicts, lists and scalars. A tuple in it is a fingerprint: `(description, digest, sketch)`."""
    if type(value) in _EXACT:
        return value
    if isinstance(value, Mapping):
        return {_key(key): summarise(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | range | ValuesView):
        return [summarise(item) for item in value]
    if isinstance(value, enum.Enum):
        return summarise(value.value)
    if hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__"):
        return _summarise_array(value)
    if isinstance(value, bytes | bytearray | memoryview):
        data = bytes(value)
        return (
            data if len(data) <= MAX_WHOLE else (f"{len(data):,} bytes", hashlib.sha256(data).digest(), b"")
        )
    for plain in (int, float):
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, str | os.PathLike | numbers.Number | datetime.date | datetime.timedelta):
        return str(value)
    if isinstance(value, Set):
        return sorted(map(summarise, value), key=repr)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: summarise(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if attrs.has(type(value)):
        return summarise(attrs.asdict(value, recurse=False))
    if callable(value) and hasattr(value, "__name__"):
        return f"<{value.__name__}>"
    return _summarise_object(value)


def _summarise_array(value: Any) -> Any:
    from gap_cassette.fingerprints import as_array, fingerprint

    if hasattr(type(value), "filled"):  # A masked array. What lies under its mask is arbitrary.
        return summarise({"data": value.filled(0), "mask": as_array(value.mask)})
    array = as_array(value)
    if listed_size(array.shape) > MAX_WHOLE and not array.dtype.hasobject:
        if array.dtype.names:  # So that its floats have their tolerance, and its padding does not count.
            return {name: summarise(array[name]) for name in array.dtype.names}
        return fingerprint(array)
    items = array.tolist()
    if isinstance(items, numbers.Complex) and array.dtype.kind in "fc":  # A long double stays as it is.
        return summarise(complex(items)) if array.dtype.kind == "c" else float(items.real)
    return summarise(items)


def _summarise_object(value: Any) -> Any:
    """What `copy` would copy of it. A handle, which holds a lock, a socket, a function or itself, has only a name."""
    try:
        return summarise(_state(value, {}))
    except Exception:
        return f"<{type(value).__name__}>"


def _state(value: Any, enclosing: dict[int, Any]) -> Any:
    """`value` with every object in it as its state. It raises if anything in it is not data."""
    if isinstance(value, _DATA) or (hasattr(type(value), "__array__") and not isinstance(value, type)):
        return value
    if id(value) in enclosing or len(enclosing) > _MAX_OBJECT_DEPTH or isinstance(value, Iterator):
        raise TypeError("not data")
    if isinstance(value, type):
        return value.__name__
    enclosing = {**enclosing, id(value): value}
    if isinstance(value, Mapping):
        return {key: _state(item, enclosing) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | Set):
        items = [_state(item, enclosing) for item in value]
        return sorted(map(summarise, items), key=repr) if isinstance(value, Set) else items
    # Nothing is pickled: this only asks the object what it consists of, and fails on a lock or a function.
    _, arguments, *rest = value.__reduce_ex__(4)
    state = rest[0] if rest else None
    if type(state) is tuple and len(state) == 2 and type(state[1]) is dict:  # It has `__slots__`.
        state = {**(state[0] or {}), **state[1]}
    fields = state if type(state) is dict else {"state": state}
    return _state(
        {**fields, "__class__": [type(value), *(a for a in arguments if a is not type(value))]}, enclosing
    )


def _key(key: Any) -> str | int:
    plain = summarise(key)
    return plain if type(plain) in (str, int) else repr(plain)


class Difference(NamedTuple):
    path: str
    recorded: str
    given: str


def differences(recorded: Any, given: Any, secrets: Secrets, path: str = "") -> Iterator[Difference]:
    """Where two summaries differ by more than the tolerance. A secret matches anything."""
    if type(recorded) is dict and type(given) is dict:
        given = {
            secrets.scrub(key) if type(key) is str and key not in recorded else key: item
            for key, item in given.items()
        }
        for key in recorded | given:
            if not is_secret_key(key) or type(recorded.get(key)) is type(given.get(key)) is bool:
                step = f".{key}" if str(key).isidentifier() else f"[{key!r}]"
                below = (path + step).removeprefix(".")
                yield from differences(recorded.get(key, _MISSING), given.get(key, _MISSING), secrets, below)
    elif type(recorded) is list and type(given) is list and len(recorded) == len(given):
        for index, (old, new) in enumerate(zip(recorded, given, strict=True)):
            if not _alike(old, new):
                yield from differences(old, new, secrets, f"{path}[{index}]")
    elif type(recorded) is tuple and type(given) is tuple and recorded[:2] == given[:2]:
        if recorded != given:
            from gap_cassette.fingerprints import first_change

            if change := first_change(recorded[2], given[2]):
                yield Difference(path + change.path, change.recorded, change.given)
    elif not _alike(recorded, given):
        yield Difference(path, _shown(recorded, secrets), _shown(given, secrets))


def _alike(recorded: Any, given: Any) -> bool:
    """Whether two scalars count as the same."""
    kinds = {type(recorded), type(given)}
    if float in kinds and kinds <= {int, float}:
        close = math.isclose(recorded, given, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
        return close or (math.isnan(recorded) and math.isnan(given))
    if kinds == {str}:
        return _fills(recorded.split(REDACTED), given)
    if kinds == {bytes}:
        return _fills(recorded.split(REDACTED.encode()), given)
    return len(kinds) == 1 and kinds <= _EXACT and recorded == given


def _fills(pieces: list[Any], text: Any) -> bool:
    """Whether `text` is the pieces, with anything between them."""
    if len(pieces) == 1:
        return bool(pieces[0] == text)
    first, *middle, last = pieces
    at = len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return bool(text.startswith(first) and text[at:].endswith(last))


def _shown(value: Any, secrets: Secrets) -> str:
    if value is _MISSING:
        return "absent"
    if type(value) is tuple:
        return f"{value[0]} with the digest {value[1].hex()[:8]}"
    shown = _SHORT.repr(secrets.redact(value))
    return f"{shown} ({len(value):,} items)" if type(value) is list else shown
