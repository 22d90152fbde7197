"""Data time, which one wild timestamp does not move."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence

from gap_context_gate.messages import Message

MAX_STEP_S = 60.0
"""A longer step forward is believed only when the next timestamp bears it out."""


class DataClock:
    def __init__(self) -> None:
        self.now = -math.inf
        self.elapsed_s = 0.0
        """The sum of the ordinary steps, which a change of epoch does not add to."""
        self._doubted: float | None = None

    def observe(self, messages: Sequence[Message]) -> None:
        """Take a tick, in order of time. Only its last two distinct times can matter."""
        if messages:
            last = messages[-1].time
            if earlier := bisect_left(messages, last, key=lambda message: message.time):
                self._step(messages[earlier - 1].time)
            self._step(last)

    def _step(self, time: float) -> None:
        if self._doubted is not None and self._doubted != time and self._is_leap(time):
            self.now = min(self._doubted, time)
        if self._is_leap(time):
            self._doubted = time
            return
        self._doubted = None
        if time > self.now:
            self.elapsed_s += time - self.now if self.now > -math.inf else 0
            self.now = time

    def _is_leap(self, time: float) -> bool:
        return time > max(self.now, 0) + MAX_STEP_S
