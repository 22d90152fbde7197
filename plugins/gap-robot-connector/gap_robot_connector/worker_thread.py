"""One thread for a library whose calls must all come from the same one."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from gap_robot_connector.arm import CLOSED, Refused

_T = TypeVar("_T")


class WorkerThread:
    """It is no ThreadPoolExecutor, since it must take calls in a signal handler and while Python exits."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], _T]) -> _T:
        if self._closed or not self._thread.is_alive():  # A forked child has no such thread.
            raise Refused(CLOSED)
        self._calls.put((function, done := Future[_T]()))
        return done.result()

    def close(self) -> None:
        self._closed = True
        self._calls.put(None)

    def _serve(self) -> None:
        for function, done in iter(self._calls.get, None):
            try:
                done.set_result(function())
            except Exception as error:
                done.set_exception(error)
