"""The newest value of a stream, and waiting for its first."""

from __future__ import annotations

import time
from typing import Any, TypedDict

from gap_core.context import CancelToken, Frame
from gap_core.errors import StreamUnavailable
from gap_core.values.copy import copy_value


class Sample(TypedDict):
    """One read, in the form that a cassette stores."""

    value: Any
    sampled_at: float
    """Seconds since the epoch."""
    age_s: float


class Slot:
    """One thread writes it, and any number read it. None of them sees another change a value."""

    def __init__(self, description: str, why_empty: str) -> None:
        self.description = description
        self.why_empty = why_empty
        """What to tell a reader while there is no value."""
        self._newest: tuple[Any, float] | None = None
        self._settled = CancelToken()  # As an event that can be waited for together with a reader's token.

    def publish(self, value: Any, taken_at: float | None = None) -> None:
        """`taken_at` is on the monotonic clock."""
        self._newest = copy_value(value), taken_at or time.monotonic()
        self._settled.cancel()

    def withdraw(self, why_empty: str) -> None:
        """The writer has failed, so its last value is not to be used. Readers wait to be cancelled."""
        self.why_empty, self._settled, self._newest = why_empty, CancelToken(), None

    def close(self, why_empty: str) -> None:
        """No more values will come, so nobody need wait for one."""
        self.why_empty = why_empty
        self._settled.cancel()

    def sample(self, reader: Frame, timeout_s: float | None) -> Sample:
        if (newest := self._newest) is None:
            woken = CancelToken(reader.cancel_token)
            with self._settled.on_cancel(woken.cancel):
                woken.wait(timeout_s)
            reader.cancel_token.raise_if_set()
        if (newest := newest or self._newest) is None:
            waited = "" if self._settled.is_set() else f" within {timeout_s:g} s"
            raise StreamUnavailable(f"{self.description} gave no value{waited}. {self.why_empty}")
        value, taken_at = newest
        age_s = time.monotonic() - taken_at
        return {"value": copy_value(value), "sampled_at": time.time() - age_s, "age_s": age_s}
