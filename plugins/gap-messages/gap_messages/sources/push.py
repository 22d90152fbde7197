"""Messages that this process hands in."""

from __future__ import annotations

import math
import threading
import time as wall
from collections import deque
from collections.abc import Iterator
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_core.values.copy import copy_value
from gap_messages import TF_STATIC
from gap_messages.backlog import Backlog
from gap_messages.message import Message, Skipped, header_stamp
from gap_messages.sources import Wanted

MAX_WAITING = 128
"""For a source that is not live."""
_MAX_NAMES = 10_000
_LIVE_IDLE_S, _IDLE_S = 0.05, 0.25
_READER_TIMEOUT_S = 10.0


class PushSource:
    """Any thread may push while another runs `JobManager.run`.

    Unless it is `live`, a slow job slows the producers down, and nothing is dropped. A live one never blocks,
    as frames would then grow old unseen in the producer's own queue.
    """

    def __init__(self, *, live: bool = True) -> None:
        self.live = live
        self._seen: set[str] = set()
        self._waiting = _LiveQueue() if live else _LosslessQueue()
        self._changed = threading.Condition()
        self._last_time = 0.0
        self._closed = self._has_reader = False

    @property
    def seen(self) -> set[str]:
        return self._seen.copy()

    def push(self, stream: str, value: Any, time: float | None = None, stamp: float | None = None) -> bool:
        """Hand over a copy of a value, with the fields of a `Message`. Once closed, it returns False."""
        for name, seconds in (("time", time), ("stamp", stamp)):
            if seconds is not None and not math.isfinite(seconds):
                raise BadInput(f"The {name} of a message on {stream!r} is {seconds}. Give it in seconds.")
        value = copy_value(value)  # A camera's driver fills the same buffer again.
        with self._changed:
            if time is None:  # Always later than the last, so that the order of pushing is kept.
                time = self._last_time = max(wall.time(), math.nextafter(self._last_time, math.inf))
            return self.put(Message(stream, time, value, header_stamp(value) if stamp is None else stamp))

    def put(self, message: Message) -> bool:
        """Hand over a message without copying its value."""
        with self._changed:
            while not self.live and len(self._waiting) >= MAX_WAITING and not self._closed:
                if not self._changed.wait(_READER_TIMEOUT_S) and not self._has_reader:
                    raise BadInput("Nothing reads this source. Call JobManager.run on another thread.")
            if self._closed:
                return False
            if len(self._seen) < _MAX_NAMES:
                self._seen.add(message.stream)
            self._waiting.append(message)
            self._changed.notify_all()
        return True

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        return iter(self.take, None)

    def take(self) -> list[Message] | None:
        """What has been pushed, after a short wait if that is nothing; or `None` at the end."""
        with self._changed:
            self._has_reader = True
            self._changed.wait_for(
                lambda: self._waiting or self._closed, _LIVE_IDLE_S if self.live else _IDLE_S
            )
            batch = self._waiting.take_all()
            self._changed.notify_all()
            return None if self._closed and not batch else batch

    def close(self) -> None:
        """End the source. What has been pushed is still delivered."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()


class _LosslessQueue(list[Message]):
    def take_all(self) -> list[Message]:
        batch, self[:] = self[:], []
        return batch


class _LiveQueue:
    """When full it drops the oldest messages, but keeps the last of each stream, which may be a calibration."""

    def __init__(self) -> None:
        self._backlog = Backlog[Message]()
        self._static: deque[Message] = deque(maxlen=_MAX_NAMES)
        """Each of these is sent once, and holds links that no other does."""
        self._last_dropped: dict[str, Message] = {}
        self._skipped: dict[str, Skipped] = {}

    def __len__(self) -> int:
        return len(self._backlog) + len(self._static)

    def append(self, message: Message) -> None:
        if message.stream == TF_STATIC:
            self._static.append(message.received_now())
            return
        for dropped in self._backlog.append(message.received_now(), message.value):
            stream = dropped.stream
            if lost := self._last_dropped.get(stream):
                gap = self._skipped.get(stream) or Skipped(stream, lost.time, None, count=0)
                self._skipped[stream] = attrs.evolve(gap, count=gap.count + 1)
            self._last_dropped[stream] = dropped

    def take_all(self) -> list[Message]:
        batch = [*self._skipped.values(), *self._last_dropped.values(), *self._backlog.take_all()]
        batch += self._static
        self._skipped, self._last_dropped = {}, {}
        self._static.clear()
        return batch


def open_push(address: str, *, live: bool = True) -> PushSource:
    return PushSource(live=live)
