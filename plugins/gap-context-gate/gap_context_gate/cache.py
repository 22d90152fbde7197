"""The recent values of each context stream: the gate's only record of what has arrived."""

from __future__ import annotations

import math
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Protocol

from gap_messages.message import Message

ContextReader = Callable[[str, float], Message | None]
"""Gives a stream's newest message at or before a data time, if there is one."""

HISTORY_S = 2.0
"""How late a frame may arrive and still find the context of its own time."""
_MIN_VALUES, _MAX_VALUES = 16, 4096
_time_of = attrgetter("time")


class ContextStore(Protocol):
    def read(self, stream: str, time: float) -> Message | None: ...

    def newest_first(self, stream: str, time: float) -> Iterator[Message]:
        """A stream's messages at or before a data time."""


class ReaderStore:
    """A store that the caller keeps."""

    def __init__(self, reader: ContextReader) -> None:
        self._reader = reader

    def read(self, stream: str, time: float) -> Message | None:
        return self._reader(stream, time)

    def newest_first(self, stream: str, time: float) -> Iterator[Message]:
        message = self._reader(stream, time)
        while message:
            yield message
            earlier = self._reader(stream, math.nextafter(message.time, -math.inf))
            message = earlier if earlier and earlier.time < message.time else None


class ContextCache:
    def __init__(self) -> None:
        self._histories: dict[str, list[Message]] = {}
        self._last_to_arrive: dict[str, Message] = {}

    def record(self, message: Message) -> None:
        history = self._histories.setdefault(message.stream, [])
        self._last_to_arrive[message.stream] = message
        insort(history, message, key=_time_of)
        if len(history) > _MAX_VALUES:
            # Values with times far in the future must not push out those that are in use.
            del history[-1 if history[_MAX_VALUES // 2].time > message.time else 0]
        while len(history) > _MIN_VALUES and history[1].time < message.time - HISTORY_S:
            del history[0]

    def read(self, stream: str, time: float) -> Message | None:
        history = self._histories.get(stream, [])
        if not (found := bisect_right(history, time, key=_time_of)):
            return None
        if found < len(history) and history[found - 1] is self._last_to_arrive[stream]:
            # The frame and the stream agree on the time, so values far ahead of both are from before a clock
            # restarted. They would look fresh once time had caught up with them.
            del history[bisect_right(history, time + HISTORY_S, key=_time_of) :]
        return history[found - 1]

    def newest_first(self, stream: str, time: float) -> Iterator[Message]:
        history = self._histories.get(stream, [])
        return (history[index] for index in reversed(range(bisect_right(history, time, key=_time_of))))
