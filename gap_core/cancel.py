"""Cooperative cancellation: the one mechanism behind stopping, time-outs and clean-up."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gap_core.errors import TaskCancelled

logger = logging.getLogger("gap")

LONGEST_WAIT_S = threading.TIMEOUT_MAX / 2
"""Stands for any longer time, such as `math.inf`, which a lock would refuse."""


class CancelToken:
    """Set once, from any thread. Long loops call `raise_if_set` on each turn."""

    __slots__ = ("_callbacks", "reason")

    def __init__(self) -> None:
        self.reason: str | None = None
        self._callbacks: dict[object, Callable[[], object]] = {}

    def is_set(self) -> bool:
        return self.reason is not None

    def raise_if_set(self) -> None:
        if self.reason is not None:
            raise TaskCancelled(self.reason)

    def cancel(self, reason: str = "The task was cancelled.") -> None:
        """Set the token and call those that wait on it. The first reason is kept."""
        if self.reason is None:
            self.reason = reason
        for key in list(self._callbacks):
            self._fire(key)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Sleep until the token is set or the time is up, and say whether it is set."""
        woken = threading.Event()
        with self.on_cancel(woken.set):
            return woken.wait(timeout_s and min(timeout_s, LONGEST_WAIT_S))

    @contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` once if the token is set before or during the block. It must not block."""
        key = object()
        self._callbacks[key] = callback
        try:
            if self.reason is not None:
                self._fire(key)
            yield
        finally:
            self._callbacks.pop(key, None)

    @contextmanager
    def child(self) -> Iterator[CancelToken]:
        """A token that can be set alone, and that this one sets too during the block."""
        token = CancelToken()
        with self.on_cancel(lambda: token.cancel(self.reason or "")):
            yield token

    def _fire(self, key: object) -> None:
        # pop is atomic, so that of two racing threads only one gets the callback.
        if callback := self._callbacks.pop(key, None):
            try:
                callback()
            except Exception:
                logger.exception("A cancellation callback failed")
