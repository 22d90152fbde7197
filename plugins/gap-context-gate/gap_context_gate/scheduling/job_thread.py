"""A job's own thread and backlog, so that on a live source a slow job holds up no other."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from gap_messages.backlog import Backlog

Task = Callable[[], object]


class JobThread:
    """Runs tasks in order."""

    def __init__(self, name: str) -> None:
        self._backlog = Backlog[Task]()
        self._on_close: Task | None = None
        self._closed = False
        self._idle = False
        self._changed = threading.Condition()
        self._name = f"gap-job {name}"
        self._abandoned: list[threading.Thread] = []
        self._start_thread()

    def put(self, task: Task, value: Any) -> int:
        """Queue the work on a value, and return how many older tasks were dropped for it."""
        with self._changed:
            self._wake()
            return len(self._backlog.append(task, value))

    def skip_to_newest(self) -> int:
        """Drop all of the backlog but its last task, and return how many that was."""
        with self._changed:
            return len([self._backlog.popleft() for _ in range(len(self._backlog) - 1)])

    def clear(self) -> int:
        """Drop the backlog and return its length. A task in progress may never return, so it loses its thread."""
        with self._changed:
            if not self._idle:
                self._abandoned = [*filter(threading.Thread.is_alive, self._abandoned), self._thread]
                self._start_thread()
            return len(self._backlog.take_all())

    def close(self, then: Task | None = None) -> None:
        """Let the thread end, after the backlog and `then`. Only the first call counts."""
        with self._changed:
            if not self._closed:
                self._closed, self._on_close = True, then
                self._wake()

    def wait_idle(self, deadline: float, *, hurry: bool = False) -> None:
        """Wait for the backlog, then for abandoned tasks until a monotonic time. `hurry` limits both waits."""
        with self._changed:
            self._changed.wait_for(lambda: self._idle, _seconds_until(deadline) if hurry else None)
            threads, self._abandoned = self._abandoned, []
        for thread in set(threads) - {threading.current_thread()}:
            thread.join(_seconds_until(deadline))

    def _start_thread(self) -> None:
        self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
        self._thread.start()

    def _wake(self) -> None:
        self._idle = False
        self._changed.notify_all()

    def _serve(self) -> None:
        while task := self._next_task():
            task()

    def _next_task(self) -> Task | None:
        with self._changed:
            while threading.current_thread() is self._thread:
                if self._backlog:
                    return self._backlog.popleft()
                if self._on_close:
                    task, self._on_close = self._on_close, None
                    return task
                self._idle = True
                self._changed.notify_all()
                if self._closed:
                    break
                self._changed.wait()
            return None


def _seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)
