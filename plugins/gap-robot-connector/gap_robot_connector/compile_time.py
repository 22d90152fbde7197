"""numba compiles the planner on first use. That is left out of a run's time limits, or a first run would miss them."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from typing import Any

from numba.core import event

from gap_core.context import current_run


class _ClockPauser(event.Listener, threading.local):  # type: ignore[misc]
    def __init__(self) -> None:
        self._pauses: list[ExitStack] = []
        """One for each compilation under way on this thread, as they nest."""

    def on_start(self, started: Any) -> None:
        self._pauses.append(pause := ExitStack())
        if run := current_run():  # A child run has its parent's clock.
            pause.enter_context(run.clock.paused())

    def on_end(self, ended: Any) -> None:
        self._pauses.pop().close()


event.register("numba:compile", _ClockPauser())
