"""Messages that this process hands in."""

from __future__ import annotations

import math
import threading
import time as wall
from collections.abc import Iterator
from typing import Any

from gap_context_gate.messages import Message, own_copy
from gap_context_gate.sources import Wanted
from gap_core.errors import BadInput

MAX_WAITING = 128
_MOST_NAMES = 10_000
_IDLE_S = 0.25
_READER_DUE_S = 10.0


class PushSource:
    """Any thread may push while another runs `JobManager.run`. It loses nothing itself: when full, `push` waits.

    Unless it is `live`, a slow job therefore slows the producers down, and drops nothing.
    """

    def __init__(self, *, live: bool = True) -> None:
        self.live = live
        self._seen: set[str] = set()
        self._waiting: list[Message] = []
        self._changed = threading.Condition()
        self._stamp = 0.0
        self._closed = self._read = False

    @property
    def seen(self) -> set[str]:
        return self._seen.copy()

    def push(self, stream: str, value: Any, time: float | None = None) -> bool:
        """Hand over a copy of a value, stamped now unless `time` is given. Once closed, it returns False."""
        if time is not None and not math.isfinite(time):
            raise BadInput(f"The time of a message on {stream!r} is {time}. Give it in seconds.")
        value = own_copy(value)  # A camera's driver fills the same buffer again.
        with self._changed:
            if time is None:  # Always later than the last, so that the order of pushing is kept.
                time = self._stamp = max(wall.time(), math.nextafter(self._stamp, math.inf))
            return self.put(Message(stream, time, value))

    def put(self, message: Message) -> bool:
        """Hand over a message as it is."""
        with self._changed:
            while len(self._waiting) >= MAX_WAITING and not self._closed:
                if not self._changed.wait(_READER_DUE_S) and not self._read:
                    raise BadInput("Nothing reads this source. Call JobManager.run on another thread.")
            if self._closed:
                return False
            if len(self._seen) < _MOST_NAMES:
                self._seen.add(message.stream)
            self._waiting.append(message)
            if len(self._waiting) == 1:
                self._changed.notify_all()
        return True

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        return iter(self.take, None)

    def take(self) -> list[Message] | None:
        """What has been pushed, after a short wait if that is nothing; or `None` at the end."""
        with self._changed:
            self._read = True
            self._changed.wait_for(lambda: self._waiting or self._closed, _IDLE_S)
            batch, self._waiting = self._waiting, []
            self._changed.notify_all()
            return None if self._closed and not batch else batch

    def close(self) -> None:
        """End the source. What has been pushed is still delivered."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()


def open_push(address: str, *, live: bool = True) -> PushSource:
    return PushSource(live=live)
