"""Talking to the operator at the terminal, in a way that a stop or a timeout can cut short."""

from __future__ import annotations

import os
import select
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gap_core.context import Frame
from gap_core.events import TerminalTaken

_POLL_S = 0.02
_turn = threading.RLock()


def is_attended() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and os.isatty(2))


@contextmanager
def taken(frame: Frame) -> Iterator[None]:
    """Have the terminal alone: no other question and no progress display, and nothing that was typed before."""
    runs = dict.fromkeys(each.run for each in frame.lineage())
    while not _turn.acquire(timeout=_POLL_S):
        frame.cancel_token.raise_if_set()
    try:
        for run in runs:
            run.emit(TerminalTaken(True))
        if is_attended():
            termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)
        yield
    finally:
        for run in runs:
            run.emit(TerminalTaken(False))
        _turn.release()


def read_line(frame: Frame, prompt: str) -> str | None:
    """One line of standard input, or None at its end."""
    print(prompt, end="", file=sys.stderr, flush=True)
    source, line = sys.stdin.fileno(), b""
    while not line.endswith(b"\n"):
        while not select.select([source], [], [], _POLL_S)[0]:
            if frame.cancel_token.is_set():
                print(file=sys.stderr)
                frame.cancel_token.raise_if_set()
        if not (byte := os.read(source, 1)):  # One at a time, to leave the next line in a pipe.
            return None
        line += byte
    return line.decode(errors="replace").strip()
