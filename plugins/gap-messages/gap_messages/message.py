"""What streams carry."""

from __future__ import annotations

import json
import time as wall
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from gap_core.errors import describe

# As ROS 2, ROS 1, Foxglove and protobuf name the two parts of a time.
_TIME_FIELDS = (("sec", "nanosec"), ("secs", "nsecs"), ("sec", "nsec"), ("seconds", "nanos"))


def header_stamp(value: Any) -> float | None:
    """A dict's `header.stamp`, or Foxglove's `timestamp`, in seconds. Zero means that nobody set it."""
    if not isinstance(value, dict):
        return None
    header = value.get("header")
    stamp = header.get("stamp") if isinstance(header, dict) else value.get("timestamp")
    if not isinstance(stamp, dict):
        return None
    for names in _TIME_FIELDS:
        parts: list[Any] = [stamp.get(name) for name in names]
        if all(isinstance(part, int) and abs(part) < 2**63 for part in parts):
            return float(parts[0] + parts[1] / 1e9) or None
    return None


@attrs.frozen
class Message:
    stream: str
    time: float
    """Data time, in seconds: when it was logged, or when it arrived."""
    value: Any
    stamp: float | None = attrs.field(
        default=attrs.Factory(lambda self: header_stamp(self.value), takes_self=True)
    )
    """When it was measured, in seconds on the sender's clock. By default, the value's own header stamp."""
    received: float | None = attrs.field(default=None, kw_only=True, eq=False)
    """When a live source queued it, by `time.monotonic()`. Its wait counts from then, or else from its tick."""

    def received_now(self) -> Message:
        return attrs.evolve(self, received=wall.monotonic()) if self.received is None else self


class ContextOnly(Message):
    """Never run as a frame: a value from before the start of a recording, or a deletion."""


@attrs.frozen
class Skipped(ContextOnly):
    """Marks where a live source began to drop a stream's messages. As context, it is `None`."""

    count: int = attrs.field(kw_only=True)


@attrs.frozen
class Unreadable:
    """Stands for a value that could not be decoded, so that no job carries on as if it had not come."""

    reason: str


def cannot_decode(message: Message) -> str:
    return f"Cannot decode {message.stream!r}: {message.value.reason}"


class Decoded(NamedTuple):
    """The stamp is beside the value, as an image becomes a bare array."""

    value: Any
    stamp: float | None


Decoder = Callable[[bytes], Decoded]


def decode_json(payload: bytes) -> Decoded:
    value = json.loads(payload)
    return Decoded(value, header_stamp(value))


def try_decode(decode: Decoder, payload: bytes) -> Decoded:
    try:
        return decode(payload)
    except Exception as fault:
        return Decoded(Unreadable(describe(fault)), None)
