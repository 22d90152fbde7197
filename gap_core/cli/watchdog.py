"""Ending the process within the grace time of a stop, even when a node is stuck on the main thread."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from gap_core.cli.output import FAILED
from gap_core.executor import WorkflowExecutor
from gap_core.interrupts import TERMINATING, interrupt_for
from gap_core.run import Run

_MARGIN_S = 0.2
_RUN_OVER = 0


class Watchdog:
    """Enter it before anything else that must be closed, as leaving it may end the process."""

    def __init__(self, report: Callable[[Run], int]) -> None:
        self._report = report
        self._run: Run | None = None
        self._status = 0
        self._returned = threading.Event()
        self._reporting = threading.Lock()
        self._stack = ExitStack()

    def __enter__(self) -> Watchdog:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()
        if self._run is None or threading.current_thread() is not threading.main_thread():
            return
        # A thread that a stopped script left behind would hold up a normal exit. So would any
        # ThreadPoolExecutor that a stuck node waits for (as asyncio.to_thread does), daemon or not.
        others = [t for t in threading.enumerate() if not t.daemon and t is not threading.main_thread()]
        if (self._run.halted_by and others) or self._run.setup.pool.busy:
            _exit_now(self._status)

    def run(self, executor: WorkflowExecutor, inputs: Mapping[str, Any]) -> int:
        """Run once and report, and return the exit status."""
        executor.setup.starters.insert(0, self._watch)
        with suppress(KeyboardInterrupt):
            executor.attempt(inputs)
        self._returned.set()
        self._reporting.acquire()
        if self._run is None:
            raise KeyboardInterrupt
        self._status = self._report(self._run)
        return self._status

    def _watch(self, run: Run) -> None:
        self._run = run
        # The interpreter writes a signal's number here at once, even while the main thread is inside C code.
        wake_read, wake_write = os.pipe()
        os.set_blocking(wake_write, False)
        self._stack.callback(os.close, wake_write)
        if threading.current_thread() is threading.main_thread():
            self._stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake_write))
        self._stack.enter_context(
            run.cancel_token.on_cancel(lambda: os.write(wake_write, bytes([_RUN_OVER])))
        )
        threading.Thread(target=self._guard, args=(run, wake_read), name="gap-watchdog", daemon=True).start()

    def _guard(self, run: Run, wake_read: int) -> None:
        with open(wake_read, "rb", buffering=0) as wakes:
            while (number := (wakes.read(1) or b"\0")[0]) not in (_RUN_OVER, signal.SIGINT, *TERMINATING):
                pass
            if number != _RUN_OVER:
                run.stop(interrupt_for(number))
            if not self._returned.wait(run.setup.grace_s + _MARGIN_S):
                run.finish()
                if not self._returned.wait(_MARGIN_S / 2) and self._reporting.acquire(blocking=False):
                    status = FAILED
                    try:
                        status = self._report(run)
                    finally:
                        _exit_now(status)
            wakes.read()  # The pipe stays open for as long as signals are written to it.


def _exit_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
