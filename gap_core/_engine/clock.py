"""The time that a run's limits count."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gap_core import context


class Clock(context.Clock):
    def __init__(self) -> None:
        self._ahead_s = 0.0
        self._pauses, self._paused_at = 0, 0.0
        self._listeners: dict[object, Callable[[], object]] = {}
        self._lock = threading.Lock()

    def now(self) -> float:
        with self._lock:
            return (self._paused_at if self._pauses else time.monotonic()) + self._ahead_s

    def step(self, gained_s: float) -> None:
        """A control step has passed, and counts for `gained_s` more than it took."""
        with self._lock:
            self._ahead_s += 0.0 if self._pauses else gained_s
        for listener in self._listeners.copy().values():
            listener()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._paused_at = self._paused_at if self._pauses else time.monotonic()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._ahead_s -= 0.0 if self._pauses else time.monotonic() - self._paused_at

    @contextmanager
    def on_step(self, listener: Callable[[], object]) -> Iterator[None]:
        self._listeners[key := object()] = listener
        try:
            yield
        finally:
            del self._listeners[key]
