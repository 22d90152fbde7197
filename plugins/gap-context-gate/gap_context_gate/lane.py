"""A job's own thread and bounded backlog, so that on a live source a slow job holds up no other."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

MAX_WAIT_S = 1.0
MAX_MESSAGES = 10_000
MAX_BYTES = 64 * 2**20

Task = Callable[[], object]


class Lane:
    """Runs tasks in order. Past any limit the oldest are dropped, but never the newest."""

    def __init__(self, name: str) -> None:
        self._backlog: deque[tuple[Task, float, int]] = deque()
        self._bytes = 0
        self._closed = False
        self._idle = False
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._name = f"gap-job {name}"
        self._given_up: list[threading.Thread] = []
        self._start_thread()

    def put(self, task: Task, value: Any) -> int:
        """Queue the work on a value, and return how many older tasks were dropped for it."""
        backlog, now, size, dropped = self._backlog, time.monotonic(), _bytes_in(value), 0
        with self._lock:
            self._bytes += size
            while backlog and (
                len(backlog) >= MAX_MESSAGES or self._bytes > MAX_BYTES or now - backlog[0][1] > MAX_WAIT_S
            ):
                self._bytes -= backlog.popleft()[2]
                dropped += 1
            backlog.append((task, now, size))
            self._wake()
        return dropped

    def clear(self) -> int:
        """Drop the backlog, and leave the task in progress to itself: it may never return."""
        with self._lock:
            if not self._idle:
                self._given_up = [*filter(threading.Thread.is_alive, self._given_up), self._thread]
                self._start_thread()
            # A closed lane's last task is not a message, and still has to run.
            last = [self._backlog.pop()] if self._closed and self._backlog else []
            dropped, self._bytes = len(self._backlog), 0
            self._backlog.clear()
            self._backlog.extend(last)
        return dropped

    def close(self, last: Task = lambda: None) -> None:
        """Let the thread end, after the backlog and then `last`. Only the first call counts."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._backlog.append((last, 0, 0))
                self._wake()

    def wait_idle(self, until: float, *, hurry: bool = False) -> None:
        """Wait for the tasks that were given up until a monotonic time. With `hurry`, so for the backlog too."""
        with self._lock:
            self._changed.wait_for(lambda: self._idle, max(until - time.monotonic(), 0) if hurry else None)
            threads, self._given_up = self._given_up, []
        for thread in set(threads) - {threading.current_thread()}:
            thread.join(max(until - time.monotonic(), 0))

    def _start_thread(self) -> None:
        self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
        self._thread.start()

    def _wake(self) -> None:
        if self._idle:
            self._idle = False
            self._changed.notify_all()

    def _serve(self) -> None:
        ours = threading.current_thread()
        while task := self._next(ours):
            task()

    def _next(self, ours: threading.Thread) -> Task | None:
        with self._lock:
            while ours is self._thread and not self._backlog:
                self._idle = True
                self._changed.notify_all()
                if self._closed:
                    return None
                self._changed.wait()
            if ours is not self._thread:
                return None
            task, _, size = self._backlog.popleft()
            self._bytes -= size
            return task


def _bytes_in(value: Any, depth: int = 4) -> int:
    """Roughly: a list is judged by its first item."""
    if isinstance(value, dict) and depth:
        return sum([_bytes_in(item, depth - 1) for item in value.values()])
    if isinstance(value, list | tuple) and value and depth:
        return len(value) * _bytes_in(value[0], depth - 1)
    return len(value) if isinstance(value, bytes | bytearray | str) else getattr(value, "nbytes", 32)
