"""What streams carry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from gap_core.errors import describe


@attrs.frozen
class Message:
    stream: str
    time: float
    """Data time, in seconds."""
    value: Any


class ContextOnly(Message):
    """Never a frame, even for a job whose source its stream is: it is from before the start, or a deletion."""


@attrs.frozen
class Unreadable:
    """Stands for a value that could not be decoded, so that no job carries on as if it had not come."""

    reason: str


def decoded(decode: Callable[[bytes], Any], payload: bytes) -> Any:
    try:
        return decode(payload)
    except Exception as fault:
        return Unreadable(describe(fault))


def own_copy(value: Any) -> Any:
    """A value whose containers and arrays are new. It is several times faster than `copy.deepcopy`."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _ATOMS else own_copy(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind([item if type(item) in _ATOMS else own_copy(item) for item in value])
    # An array is known by name, to import no numpy.
    return value.copy() if kind is bytearray or kind.__name__ == "ndarray" else value


_ATOMS = frozenset({float, int, str, bool})
