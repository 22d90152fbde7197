"""Data time, which a stream with wild timestamps does not move."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from operator import attrgetter

import attrs

from gap_context_gate.messages import Message

MAX_STEP_S = 60.0
"""A longer step forward is a leap, which one stream's word is not enough for."""
_MOST_SPANS = 16
_due_of = attrgetter("due")


@attrs.frozen(eq=False)
class Alarm:
    due: float
    ring: Callable[[], object]


@attrs.define(eq=False)
class _Span:
    """A stretch of time that stamps have walked through, with no leap."""

    stream: str
    first: float
    now: float
    since: float
    """It says nothing of earlier times, until a second stream bears it out."""
    elapsed_before_s: float


class DataClock:
    """Rings alarms. Streams that disagree about the time each walk through a span of their own."""

    def __init__(self) -> None:
        self.elapsed_s = 0.0
        """The sum of the ordinary steps, which a change of epoch does not add to."""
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
        span = self._spans[0] if self._spans else None
        if messages and span and span.since == -math.inf and messages[-1].time <= span.now + MAX_STEP_S:
            messages = messages[-1:]  # The others can change nothing.
        for message in messages:
            self._step(message.stream, message.time)

    def ring(self) -> None:
        alarms = self._alarms
        for span in self._spans if alarms else ():
            if span.since > -math.inf and span.now == span.first:
                continue  # A single stamp.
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
            self._spans = [span, *(other for other in spans if other is not span)][:_MOST_SPANS]
        if time > span.now:
            span.now = time
            self.elapsed_s = max(self.elapsed_s, span.elapsed_before_s + (time - span.first))
        if stream != span.stream and span.now > span.first:
            span.since = -math.inf
