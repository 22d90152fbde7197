"""Threads: a pool that never holds up process exit, and batches of tasks that share its hand-offs."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

_IDLE_S = 5.0


class Pool:
    """Daemon threads, made as needed. `ThreadPoolExecutor` would make exit wait for a stuck node."""

    def __init__(self) -> None:
        # The collector may close a dropped executor's pool from a thread that holds this lock.
        self._lock = threading.RLock()
        self._idle: dict[queue.SimpleQueue[Any], threading.Thread] = {}
        self._closed = False
        self.busy = 0
        """How many jobs have not returned."""

    def start(self, job: Callable[[], object], then: Callable[[], object]) -> None:
        """Run `job` with the caller's context variables. `then` runs once its thread is free again."""
        work = (contextvars.copy_context(), job, then)
        with self._lock:
            self.busy += 1
            inbox = self._idle.popitem()[0] if self._idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="gap-worker", daemon=True).start()
        inbox.put(work)

    def _serve(self, inbox: queue.SimpleQueue[Any]) -> None:
        while self._serve_one(inbox):
            pass

    def _serve_one(self, inbox: queue.SimpleQueue[Any]) -> bool:
        try:
            work = inbox.get(timeout=_IDLE_S)
        except queue.Empty:
            with self._lock:
                return self._idle.pop(inbox, None) is None  # If it was just taken, work is on its way.
        if work is None:
            return False
        context, job, then = work
        context.run(job)
        with self._lock:
            self.busy -= 1
            if reused := not self._closed:
                self._idle[inbox] = threading.current_thread()
        then()
        return reused

    def close(self) -> None:
        """End the idle threads. A busy one ends when its job does."""
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, {}
        for inbox in idle:
            inbox.put(None)
        for thread in idle.values():
            if thread is not threading.current_thread():
                thread.join(_IDLE_S)


class WorkerLimit:
    """Keeps the number of one run's nodes that work at once within `max_node_workers`.

    A node that waits for a batch lends it its own place, so nested batches cannot deadlock.
    """

    def __init__(self, pool: Pool, count: int) -> None:
        self.pool = pool
        self.lock = threading.Lock()
        self.spare = count - 1
        self.held_back: dict[Batch, None] = {}


class Batch:
    """Tasks that run side by side. `done` is set when all have finished, or all that began before a failure.

    A worker recruits one more before it starts each task, unless one is already on its way. Slow tasks
    thus fill every place at once, while quick ones share a few hand-offs.
    """

    def __init__(
        self,
        limit: WorkerLimit,
        tasks: Sequence[Callable[[Any], Any]],
        frame: Any,
        failed: Callable[[BaseException], None],
    ) -> None:
        self.results: list[Any] = [None] * len(tasks)
        self.done = threading.Event()
        self._limit, self._tasks, self._frame, self._failed = limit, tasks, frame, failed
        self._pending = list(reversed(range(len(tasks))))
        self._workers = 1
        self._recruiting = True
        limit.pool.start(self._work, self._leave)

    def _work(self) -> None:
        self._recruiting = False
        pending, frame, token = self._pending, self._frame, self._frame.cancel_token
        while True:
            try:
                index = pending.pop()
            except IndexError:
                return
            try:
                if pending and not self._recruiting:
                    self._recruit()
                if token.reason is not None:
                    token.raise_if_set()
                self.results[index] = self._tasks[index](frame)
            except BaseException as error:
                self._failed(error)
                pending.clear()

    def _recruit(self) -> None:
        limit = self._limit
        with limit.lock:
            if not (self._pending and self._workers):
                return
            if not limit.spare:
                limit.held_back[self] = None
                return
            limit.spare -= 1
            self._workers += 1
            self._recruiting = True
        try:
            limit.pool.start(self._work, self._leave)
        except RuntimeError:  # The system has no more threads; the workers that we have carry on.
            self._leave()

    def _leave(self) -> None:
        limit = self._limit
        with limit.lock:
            self._workers -= 1
            limit.held_back.pop(self, None)
            if last := not self._workers:
                self.done.set()
            else:
                limit.spare += 1
            waiting = [] if last else list(limit.held_back)
        for batch in waiting:
            batch._recruit()
