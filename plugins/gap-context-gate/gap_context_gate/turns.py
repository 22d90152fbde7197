"""Sharing one connector between jobs that run at the same time."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from contextvars import copy_context
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import attrs

from gap_core.connector import Connector
from gap_core.context import NodeContext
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
        """The run of each call that waits, oldest first."""
        self._holder: Run | None = None

    def tools(self) -> list[Any]:
        tools = map(Tool.of, self._connector.tools())
        return [attrs.evolve(tool, function=partial(self._call, tool), takes_context=True) for tool in tools]

    def observer(self) -> Any:
        return self._connector.observer()

    def world(self) -> Any:
        return self._connector.world()

    def _call(self, tool: Tool, /, ctx: NodeContext, **arguments: Any) -> Any:
        self._wait_for_turn(ctx)
        return tool.function(ctx=ctx, **arguments) if tool.takes_context else tool.function(**arguments)

    def _wait_for_turn(self, ctx: NodeContext) -> None:
        run = ctx.run
        with self._changed:
            self._waiting.append(run)
            try:
                while True:
                    run.cancel_token.raise_if_set()
                    ctx.cancel_token.raise_if_set()  # A node can be cancelled while its run goes on.
                    if self._holder is run:
                        return
                    if self._holder is None and self._waiting[0] is run:
                        self._lend(run)
                    else:
                        self._changed.wait(_LOOK_FOR_A_STOP_S)
            finally:
                self._waiting.remove(run)
                self._changed.notify_all()

    def _lend(self, run: Run) -> None:
        def stop_if_halted() -> None:
            if run.halted_by:  # The token is set at a run's ordinary end too.
                self._connector.stop()

        run.on_finish(partial(self._take_back, run))
        run.cancel_token.raise_if_set()  # A run that has just ended would never give it back.
        context = copy_context()  # A thread that a script started does not know its run.
        context.run(current_run.set, run)
        context.run(self._connector.begin_run)
        self._holder = run
        watch = ExitStack()
        watch.enter_context(run.cancel_token.on_cancel(stop_if_halted))
        run.on_finish(watch.close)

    def _take_back(self, run: Run) -> None:
        with self._changed:
            if self._holder is run:
                self._holder = None
                self._changed.notify_all()


_shared: WeakValueDictionary[int, SharedConnector] = WeakValueDictionary()
_making = threading.Lock()


def shared(connector: Connector) -> SharedConnector:
    """The same one for every graph that is given this connector."""
    with _making:
        return _shared.setdefault(id(connector), SharedConnector(connector))
