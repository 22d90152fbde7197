"""Any value as strict JSON for people to read: large arrays are summarised, and secrets left out."""

from __future__ import annotations

import enum
import math
import os
from collections import deque
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile
from typing import Any

from gap_core.errors import NodeExecutionError, describe
from gap_core.parsing import MAX_NESTING
from gap_core.secrets import REDACTED, Secrets, fields_of, hides, is_secret_key

SMALL_ARRAY = 100
"""An array with fewer elements is written out as a list."""

Arrays = dict[int, tuple[Any, Any]]
"""From the `id` of the list or summary that stands for an array, to that stand-in and the array."""

_PRINTED_MODULES = ("datetime", "decimal", "fractions", "uuid")
_LONGEST_INT_BITS = 14_000  # Python neither writes nor reads a number of more than 4,300 digits.


def to_plain(value: Any, secrets: Secrets, arrays: Arrays | None = None) -> Any:
    """A copy that shares nothing mutable with `value`. The arrays that it meets are put in `arrays`."""
    known = secrets.count
    plain = _plain(value, secrets, arrays, ())
    # A secret that was learnt on the way may also stand in a part that came before it.
    return plain if secrets.count == known else _plain(value, secrets, arrays, ())


def _plain(value: Any, secrets: Secrets, arrays: Arrays | None, enclosing: tuple[int, ...]) -> Any:
    kind = type(value)
    if kind is str:
        return secrets.scrub(value)
    if kind is float:
        return value if math.isfinite(value) else str(value)
    if kind is int:
        return value if value.bit_length() < _LONGEST_INT_BITS else f"<int bits={value.bit_length()}>"
    if kind is bool or value is None:
        return value
    if id(value) in enclosing or len(enclosing) > MAX_NESTING:
        return "<nested too deep>"
    enclosing = (*enclosing, id(value))
    if kind is dict:
        entries = {}
        for key, item in tuple(value.items()):
            name = secrets.scrub(str(key)) if secrets.count or type(key) is not str or "://" in key else key
            if is_secret_key(key) and hides(key, item):
                secrets.learn(item, secret=True)
                entries[name] = REDACTED
            else:
                entries[name] = _plain(item, secrets, arrays, enclosing)
        return entries
    if kind is list or kind is tuple:
        return [_plain(item, secrets, arrays, enclosing) for item in value]
    plain = _plain(_built_in(value, secrets), secrets, arrays, enclosing)
    if arrays is not None and _is_array(value) and value.shape:
        arrays[id(plain)] = plain, value
    return plain


def listed_size(shape: tuple[int, ...]) -> int:
    """How many items `tolist` makes at its deepest level. An empty array can still have very many rows."""
    return math.prod(takewhile(bool, shape))


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "tolist") and hasattr(value, "dtype")


@lru_cache(maxsize=256)
def _dtype_name(dtype: Any) -> str:
    return str(dtype)  # numpy takes long over it.


def _built_in(value: Any, secrets: Secrets) -> Any:
    """What stands for a value that is not of JSON's own types. Its parts are left as they are."""
    if _is_array(value):
        kind = getattr(value.dtype, "kind", "")
        if not value.shape and kind in ("f", "c") and value.itemsize > 8:
            return str(value)  # Python has no type for a long double.
        # Text has no asset to go to, where it could not be scrubbed.
        if listed_size(value.shape) < SMALL_ARRAY or (kind in ("S", "U") and value.nbytes):
            return value.tolist()
        return f"<ndarray shape={tuple(value.shape)} dtype={_dtype_name(value.dtype)}>"
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str | os.PathLike):
        return "".join(str(value))  # `str` may hand back a subclass.
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, bytes | bytearray):
        return f"<bytes len={len(value)}>"
    if isinstance(value, BaseException):
        return error_record(value, secrets)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, complex | range) or type(value).__module__ in _PRINTED_MODULES:
        return str(value)
    if isinstance(value, list | tuple | deque):
        return list(_without_secret_fields(value, secrets) if hasattr(value, "_fields") else value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # The order of a set differs from one process to the next.
    fields = fields_of(value)
    return f"<{type(value).__name__}>" if fields is None else fields


def _without_secret_fields(named_tuple: Any, secrets: Secrets) -> Iterator[Any]:
    for name, item in zip(named_tuple._fields, named_tuple, strict=False):
        if hidden := hides(name, item):
            secrets.learn(item, secret=True)
        yield REDACTED if hidden else item


def error_record(error: BaseException, secrets: Secrets) -> dict[str, Any]:
    record = {"type": type(error).__name__, "message": secrets.scrub(str(error) or describe(error))}
    if isinstance(error, NodeExecutionError):
        record |= {"node": error.node_id, "cause": type(error.cause).__name__}
    return record
