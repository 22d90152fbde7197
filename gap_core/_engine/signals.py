"""Turning Ctrl-C, SIGTERM and SIGHUP into a stop of the run, even when a script swallows the exception."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from gap_core.errors import Terminated

TERMINATING = tuple(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))
"""What asks the process to end. SIGHUP comes when its terminal closes, or its SSH connection drops."""

_DEFAULTS: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    **dict.fromkeys(TERMINATING, signal.SIG_DFL),
}


class Interrupts:
    """Works on the main thread only. A handler that the program set is left alone."""

    raising = True
    """Switched off while the run finishes, so that an impatient Ctrl-C does not cost the trace."""
    received: KeyboardInterrupt | None = None
    _taken: Sequence[signal.Signals] = ()

    def __init__(self, stop: Callable[[KeyboardInterrupt], object]) -> None:
        self._stop = stop

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._taken = [number for number, usual in _DEFAULTS.items() if signal.getsignal(number) is usual]
            for number in self._taken:
                signal.signal(number, self._handle)

    def remove(self) -> None:
        for number in self._taken:
            signal.signal(number, _DEFAULTS[number])

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.received = interrupt = interrupt_for(number)
        if not self.raising:
            return
        # The interrupted code may hold a lock that stopping needs, so the stop has a thread of its own.
        stopper = threading.Thread(target=self._stop, args=(interrupt,), name="gap-stop", daemon=True)
        stopper.start()
        stopper.join(0.1)
        raise interrupt


def interrupt_for(number: int) -> KeyboardInterrupt:
    return Terminated() if number in TERMINATING else KeyboardInterrupt()


_masks = threading.local()


def _hold_signals() -> None:
    _masks.before_fork = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULTS)


def _release_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _masks.before_fork)


def _leave_signals_to_child() -> None:
    """A process that a script forks is no part of the run, so a signal to it must not stop the arm."""
    for number, usual in _DEFAULTS.items():
        if isinstance(getattr(signal.getsignal(number), "__self__", None), Interrupts):
            signal.signal(number, usual)
            signal.set_wakeup_fd(-1)
    _release_signals()


if hasattr(os, "register_at_fork"):
    # They are held meanwhile, as a pool may end a child before that has run at all.
    os.register_at_fork(
        before=_hold_signals, after_in_parent=_release_signals, after_in_child=_leave_signals_to_child
    )
