"""Batches of tasks that share a run's limit on threads."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

Start = Callable[[Callable[[], object], Callable[[], object]], None]


class WorkerLimit:
    """Keeps the number of one run's nodes that work at once within `max_node_workers`.

    A node that waits for a batch lends it its own place, so nested batches cannot deadlock.
    """

    def __init__(self, start: Start, count: int) -> None:
        self.start = start
        self.lock = threading.Lock()
        self.spare = count - 1
        self.held_back: dict[Batch, None] = {}


class Batch:
    """Tasks that run side by side. `done` is set when all have finished, or all that began before a failure.

    A worker starts one more before it starts each task, unless one is already on its way. Slow tasks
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
        self._is_adding = True
        limit.start(self._work, self._leave)

    def _work(self) -> None:
        if self._workers > 1:
            time.sleep(0)  # The worker that started this one goes on first, and may do all that is left.
        self._is_adding = False
        pending, frame, token = self._pending, self._frame, self._frame.cancel_token
        while True:
            try:
                index = pending.pop()
            except IndexError:
                return
            try:
                if pending and not self._is_adding:
                    self._add_worker()
                if token.reason is not None:
                    token.raise_if_set()
                self.results[index] = self._tasks[index](frame)
            except BaseException as error:
                self._failed(error)
                pending.clear()

    def _add_worker(self) -> None:
        limit = self._limit
        with limit.lock:
            if not (self._pending and self._workers):
                return
            if not limit.spare:
                limit.held_back[self] = None
                return
            limit.spare -= 1
            self._workers += 1
            self._is_adding = True
        try:
            limit.start(self._work, self._leave)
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
            batch._add_worker()
