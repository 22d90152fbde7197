"""Sharing one connector between jobs that run at the same time."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import attrs

from gap_core.connector import Connector
from gap_core.run import Run, current_run
from gap_core.tools import Tool

_LOOK_FOR_A_STOP_S = 0.02


class SharedConnector(Connector):
    """Lends a connector to one run at a time, from its first call of one of its tools until it ends.

    So the motions of two jobs never mix, and only the run that has the connector can stop it or lift a stop.
    """

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._changed = threading.Condition()
        self._waiting: list[Run] = []
        self._holder: Run | None = None

    def tools(self) -> list[Any]:
        tools = map(Tool.of, self._connector.tools())
        return [attrs.evolve(tool, function=self._in_turn(tool.function)) for tool in tools]

    def observer(self) -> Any:
        return self._connector.observer()

    def world(self) -> Any:
        return self._connector.world()

    def _in_turn(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            run = current_run.get()
            assert run, "A tool is called only within a run."
            self._wait_for_turn(run)
            return function(**arguments)

        return call

    def _wait_for_turn(self, run: Run) -> None:
        with self._changed:
            run.cancel_token.raise_if_set()
            if run not in self._waiting:
                self._waiting.append(run)
                run.on_finish(partial(self._leave, run))
            while not run.cancel_token.is_set() and self._waiting[0] is not run:
                self._changed.wait(_LOOK_FOR_A_STOP_S)
            if self._holder is not run:
                if run.cancel_token.is_set():
                    self._leave(run)
                else:
                    self._lend(run)
            run.cancel_token.raise_if_set()

    def _lend(self, run: Run) -> None:
        def stop_if_halted() -> None:
            if run.halted_by:  # The token is set at a run's ordinary end too.
                self._connector.stop()

        self._connector.begin_run()
        self._holder = run
        watch = ExitStack()
        watch.enter_context(run.cancel_token.on_cancel(stop_if_halted))
        run.on_finish(watch.close)

    def _leave(self, run: Run) -> None:
        with self._changed:
            self._waiting = [other for other in self._waiting if other is not run]
            if self._holder is run:
                self._holder = None
            self._changed.notify_all()


_shared: WeakValueDictionary[int, SharedConnector] = WeakValueDictionary()
_making = threading.Lock()


def shared(connector: Connector) -> SharedConnector:
    """The same one for every graph that is given this connector."""
    with _making:
        return _shared.setdefault(id(connector), SharedConnector(connector))
