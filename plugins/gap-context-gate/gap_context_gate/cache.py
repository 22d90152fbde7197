"""The recent values of each context stream: the gate's only record of what has arrived."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Callable
from operator import attrgetter

from gap_context_gate.messages import Message

ContextReader = Callable[[str, float], Message | None]
"""Gives a stream's newest message that is stamped at or before a time, if there is one."""

HISTORY_S = 2.0
"""How late a frame may arrive and still find the context of its own time."""
_FEWEST, _MOST = 16, 4096
_time_of = attrgetter("time")


class ContextCache:
    def __init__(self) -> None:
        self._histories: dict[str, list[Message]] = {}
        self._last_to_arrive: dict[str, Message] = {}

    def record(self, message: Message) -> None:
        history = self._histories.setdefault(message.stream, [])
        self._last_to_arrive[message.stream] = message
        insort(history, message, key=_time_of)
        if len(history) > _MOST:
            # Values that are stamped ahead of their stream must not crowd out those that are in use.
            del history[-1 if history[_MOST // 2].time > message.time else 0]
        while len(history) > _FEWEST and history[1].time < message.time - HISTORY_S:
            del history[0]

    def read(self, stream: str, time: float) -> Message | None:
        history = self._histories.get(stream, [])
        if not (found := bisect_right(history, time, key=_time_of)):
            return None
        if found < len(history) and history[found - 1] is self._last_to_arrive[stream]:
            # The frame and the stream agree on the time, so what lies far ahead is from a clock that jumped
            # or restarted. Left there, it would pass for fresh once time had caught up with it.
            del history[bisect_right(history, time + HISTORY_S, key=_time_of) :]
        return history[found - 1]
