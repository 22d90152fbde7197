"""Data time, which one stream with bad timestamps cannot move."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from operator import attrgetter

import attrs

from gap_messages.message import Message

MAX_STEP_S = 60.0
"""A longer step forward is a jump, which counts only once a second stream has made it too."""
_MAX_SPANS = 16
_due_of = attrgetter("due")


@attrs.frozen(eq=False)
class Alarm:
    due: float
    ring: Callable[[], object]


@attrs.define(eq=False)
class _Span:
    """A range of times that messages have covered without a jump."""

    stream: str
    first: float
    now: float
    since: float
    """Alarms before this time do not ring for it. Once a second stream confirms the span, there is no such limit."""
    elapsed_before_s: float


class DataClock:
    """Rings alarms. Streams that disagree about the time each advance a span of their own."""

    def __init__(self) -> None:
        self.elapsed_s = 0.0
        """The sum of the ordinary steps, without the jumps."""
        self._spans: list[_Span] = []
        self._alarms: list[Alarm] = []

    def add(self, alarm: Alarm) -> None:
        insort(self._alarms, alarm, key=_due_of)

    def discard(self, alarm: Alarm) -> None:
        alarms = self._alarms
        for index in range(bisect_left(alarms, alarm.due, key=_due_of), len(alarms)):
            if alarms[index] is alarm:
                del alarms[index]
            elif alarms[index].due == alarm.due:
                continue
            return

    def observe(self, messages: Sequence[Message]) -> None:
        """Take a tick, in order of time."""
        for message in messages:
            self._step(message.stream, message.time)

    def ring(self) -> None:
        alarms = self._alarms
        for span in self._spans if alarms else ():
            if span.since > -math.inf and span.now == span.first:
                continue  # One message is not enough to trust a time.
            while (index := bisect_left(alarms, span.since, key=_due_of)) < len(alarms):
                if alarms[index].due > span.now:
                    break
                alarms.pop(index).ring()

    def _step(self, stream: str, time: float) -> None:
        spans = self._spans
        for span in spans:
            if span.since <= time <= span.now + MAX_STEP_S:
                break
        else:
            since = time - MAX_STEP_S if time > MAX_STEP_S else -math.inf
            span = _Span(stream, time, time, since, self.elapsed_s)
        if not spans or spans[0] is not span:
            self._spans = [span, *(other for other in spans if other is not span)][:_MAX_SPANS]
        if time > span.now:
            span.now = time
            self.elapsed_s = max(self.elapsed_s, span.elapsed_before_s + (time - span.first))
        if stream != span.stream and span.now > span.first:
            span.since = -math.inf
