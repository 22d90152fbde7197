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


@attrs.frozen
class Unreadable:
    """Stands for a value that could not be decoded, so that no job carries on as if it had not come."""

    reason: str


def decoded(decode: Callable[[bytes], Any], payload: bytes) -> Any:
    try:
        return decode(payload)
    except Exception as fault:
        return Unreadable(describe(fault))
