"""Limiting how long a frame's run waits for a connector that another run holds.

It is a plugin of a job's own executor, and of no other.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import attrs

from gap_core import hookimpl
from gap_core.context import Call, NodeContext
from gap_core.errors import TaskCancelled
from gap_core.extensions import Extension
from gap_core.tools import Tool


class FrameTooOld(TaskCancelled):
    """Stops a run before it has used the connector. It counts as a dropped frame, and not as a failure."""


@attrs.define
class ConnectorWait:
    """Kept in the run's `state`. Only waiting counts towards the limit, or a slow workflow could never act."""

    limit_s: float = math.inf
    is_stopped: Callable[[], bool] = lambda: False
    _deadline: float | None = None
    _done: bool = False

    def take(self, ctx: NodeContext) -> None:
        if self._done:
            return
        if self.limit_s > threading.TIMEOUT_MAX:
            ctx.take_connector()
        else:
            self._take_in_time(ctx)
        # Jobs are stopped one by one, so the first may free the connector before this run has been told.
        if self.is_stopped():
            ctx.run.stop(TaskCancelled("The job was stopped."))
        self._done = True

    def _take_in_time(self, ctx: NodeContext) -> None:
        self._deadline = self._deadline or time.monotonic() + self.limit_s
        too_old = FrameTooOld("The frame grew too old while another run held the connector.")
        timer = threading.Timer(self._deadline - time.monotonic(), ctx.run.stop, [too_old])
        timer.daemon = True
        timer.start()
        try:
            ctx.take_connector()
        finally:
            timer.cancel()
            timer.join()  # A stop must come before the motion begins, or not at all.


def _layer(tool: Tool, call: Call) -> Call:
    def take_then_call(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if wait := ctx.run.state.get(ConnectorWait):
            wait.take(ctx)
        return call(ctx, arguments)

    return take_then_call if tool.from_connector else call


@hookimpl
def gap_extensions() -> list[Extension]:
    # Inside the guards, so that a call that they refuse does not take the connector.
    return [Extension("job", lambda setup: setup.layers.append(_layer), order=90)]
