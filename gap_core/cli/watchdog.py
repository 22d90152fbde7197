"""Ending the process within the grace time of a stop, even when a node is stuck on the main thread."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NoReturn

from gap_core._engine.signals import TERMINATING, Interrupts, interrupt_for
from gap_core.cli.output import FAILED

__all__ = ["Watchdog"]

_MARGIN_S = 0.2
_NO_SIGNAL = 0


class Watchdog:
    """In its block, a signal calls `stop` even while the main thread is inside C code, and then interrupts.

    If the block is not left within `grace_s` of that, `settle` is called. If it is still not left, the process
    ends with the status that `give_up` returns.
    """

    def __init__(
        self,
        stop: Callable[[KeyboardInterrupt], object],
        give_up: Callable[[], int],
        grace_s: float,
        settle: Callable[[], object] = lambda: None,
    ) -> None:
        self._stop, self._give_up, self._grace_s, self._settle = stop, give_up, grace_s, settle
        self._interrupts = Interrupts(stop)
        self._left, self._leaving, self._stack = threading.Event(), threading.Lock(), ExitStack()

    def __enter__(self) -> Watchdog:
        # The interpreter writes a signal's number here at once, long before a handler can run.
        wakes, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._stack.callback(os.close, self._wake)
        if threading.current_thread() is threading.main_thread():
            self._stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._wake))
        self._interrupts.install()  # It leaves the handlers of a run alone.
        self._stack.callback(self._interrupts.remove)
        threading.Thread(target=self._guard, args=(wakes,), name="gap-watchdog", daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._left.set()
        self._leaving.acquire()  # If the watchdog has given up, this waits for the process to end.
        self._stack.close()
        if self._interrupts.received:  # A script may have swallowed it.
            raise self._interrupts.received

    def count_down(self) -> None:
        """Start the grace time of a stop that no signal caused."""
        if not self._left.is_set():
            os.write(self._wake, bytes([_NO_SIGNAL]))

    def _guard(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as wakes:
            while (number := (wakes.read(1) or b"\0")[0]) not in (_NO_SIGNAL, signal.SIGINT, *TERMINATING):
                pass
            if number != _NO_SIGNAL:
                self._stop(interrupt_for(number))
            if not self._left.wait(self._grace_s + _MARGIN_S):
                self._settle()
                if not self._left.wait(_MARGIN_S / 2) and self._leaving.acquire(blocking=False):
                    status = FAILED
                    try:
                        status = self._give_up()
                    finally:
                        self.exit_now(status)
            wakes.read()  # The pipe stays open for as long as signals are written to it.

    @staticmethod
    def exit_now(status: int) -> NoReturn:
        """End the process without waiting for any thread."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)
