"""The newest value of a stream, and waiting for its first."""

from __future__ import annotations

import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypedDict

from gap_core.cancel import CancelToken
from gap_core.context import Frame
from gap_core.errors import StreamUnavailable
from gap_core.references import reader_of


class Sample(TypedDict):
    """One read, in the form that a cassette stores."""

    value: Any
    sampled_at: float
    """Seconds since the epoch."""
    age_s: float


def _copier(value: Any) -> Callable[[Any], Any]:
    """Makes the dicts, lists and arrays of `value` afresh, as the core does with a node's literals."""
    return reader_of(value) or (lambda frame: value)


class Slot:
    """One thread writes it, and any number read it. None of them sees another change a value."""

    def __init__(self, description: str, excuse: str) -> None:
        self.description = description
        self.excuse = excuse
        """What to tell a reader while there is no value."""
        self.failure_was_read = False
        self._newest: tuple[Callable[[Any], Any], float] | None = None
        self._failure: tuple[BaseException, TracebackType | None] | None = None
        self._settled = CancelToken()  # As an event that can be waited for together with a reader's token.

    def publish(self, value: Any, taken_at: float | None = None) -> None:
        """`taken_at` is on the monotonic clock."""
        self._newest = _copier(_copier(value)(None)), taken_at or time.monotonic()
        self._settled.cancel()

    def fail(self, cause: BaseException) -> None:
        self._failure = cause, cause.__traceback__
        self._settled.cancel()

    def close(self, excuse: str) -> None:
        """No more values will come, so nobody need wait for one."""
        self.excuse = excuse
        self._settled.cancel()

    def sample(self, reader: Frame, timeout_s: float | None) -> Sample:
        if not self._settled.is_set():
            with reader.cancel_token.child() as woken, self._settled.on_cancel(woken.cancel):
                woken.wait(timeout_s)
            reader.cancel_token.raise_if_set()
        if self._failure:
            self.failure_was_read = True
            cause, traceback = self._failure
            raise cause.with_traceback(traceback)
        if self._newest is None:
            waited = "" if self._settled.is_set() else f" within {timeout_s:g} s"
            raise StreamUnavailable(f"{self.description} gave no value{waited}. {self.excuse}")
        copy, taken_at = self._newest
        age_s = time.monotonic() - taken_at
        return {"value": copy(None), "sampled_at": time.time() - age_s, "age_s": age_s}
