"""Waiting for ROS: for a limited time, and only until a stop."""

from __future__ import annotations

import math
import reprlib
import time
from collections.abc import Callable
from typing import TypeVar

from gap_core.context import CancelToken
from gap_ros2 import RosFault

_T = TypeVar("_T")
POLL_S = 0.02


class Deadline:
    def __init__(self, seconds: float | None, token: CancelToken | None = None) -> None:
        if seconds is None:
            seconds = math.inf
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
            raise RosFault(
                f"A time limit is {reprlib.repr(seconds)}. Give seconds, above 0, or null for none."
            )
        self._seconds, self._token = seconds, token
        self._end = time.monotonic() + seconds

    def __str__(self) -> str:
        return f"{self._seconds:g} s"

    def wait(self, look: Callable[[], _T], pause: Callable[[float], object] = time.sleep) -> _T:
        """What `look` gives once that is true, or else when the time is up. `pause` may return early."""
        while True:
            if self._token:
                self._token.raise_if_set()
            if (found := look()) or time.monotonic() > self._end:
                return found
            pause(POLL_S)
