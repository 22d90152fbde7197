"""Lending a connector to one run at a time."""

from __future__ import annotations

import itertools
import logging
import os
import threading
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from gap_core.connector import Connector
from gap_core.context import Call
from gap_core.errors import PipelineError, describe
from gap_core.tools import Tool

if TYPE_CHECKING:
    from gap_core._engine.frames import NodeContext
    from gap_core._engine.run import Run

logger = logging.getLogger("gap")

_POLL_S = 0.02
_POLLS_BEFORE_WARNING = 500
_LONG_WAIT = (
    "This run is waiting for a connector that another run holds. If a script of that run started this one "
    "on a thread, it would wait for ever: call it there through contextvars.copy_context().run."
)
_STUCK_S = 5.0
"""How long a call may outlast its run before the next run gives up waiting for it."""
_owners: WeakValueDictionary[tuple[int, int], Ownership] = WeakValueDictionary()
_making = threading.Lock()


class Ownership:
    """A run holds the connector from its first call until it ends, and the others wait their turn.

    So the motions of two runs never mix, and no run can stop another's arm or lift its stop.
    """

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._changed = threading.Condition()
        self._holder: Run | None = None
        self._waiting: list[Run] = []
        """The run of each call that waits, oldest first."""
        self._calls = 0
        """How many calls are under way."""
        self._stopped = False

    @classmethod
    def of(cls, connector: Connector) -> Ownership:
        """The same one for every executor of this process that is given the connector."""
        with _making:
            return _owners.setdefault((os.getpid(), id(connector)), cls(connector))

    def layer(self, tool: Tool, call: Call) -> Call:
        # A motion that cannot see its cancel token can be ended only by stopping the connector.
        needs_stop = "sim_step" in tool.tags and not tool.takes_context

        def call_in_turn(ctx: Any, arguments: dict[str, Any]) -> Any:
            with self._changed:
                self.take(ctx)
                self._calls += 1
            try:
                with ctx.cancel_token.on_cancel(self._stop) if needs_stop else nullcontext():
                    return call(ctx, arguments)
            finally:
                with self._changed:
                    self._calls -= 1
                    self._lift_if_free()

        return call_in_turn

    def take(self, ctx: NodeContext) -> None:
        """Wait until the connector is this run's, and free to move."""
        run, give_up_at = self._owner(ctx.run), time.monotonic() + _STUCK_S
        with self._changed:
            self._waiting.append(run)
            polls = itertools.count(1)
            try:
                while self._holder is not run or self._stopped:
                    ctx.cancel_token.raise_if_set()
                    is_next = self._holder is run or (self._holder is None and self._waiting[0] is run)
                    if is_next and not self._calls:
                        self._connector.begin_run()
                        self._holder, self._stopped = run, False
                    elif self._holder is None and self._calls and time.monotonic() > give_up_at:
                        raise PipelineError("An earlier run's call to the connector is stuck. Open it again.")
                    else:
                        give_up_at = time.monotonic() + _STUCK_S if self._holder else give_up_at
                        if not self._changed.wait(_POLL_S) and next(polls) == _POLLS_BEFORE_WARNING:
                            logger.warning(_LONG_WAIT)
                ctx.cancel_token.raise_if_set()
            finally:
                self._waiting.remove(run)
                self._changed.notify_all()

    def _owner(self, run: Run) -> Run:
        """A child run uses the connector as a part of its parent."""
        runs = [frame.run for frame in run.lineage()]
        return next(each for each in reversed(runs) if each.ownership is self)  # type: ignore[attr-defined, return-value]

    def stop(self, run: Run) -> None:
        """Stop the arm, unless it is another run's. A node may have moved a free one by calling its methods."""
        with self._changed:
            if self._owner(run) is not run or self._holder not in (run, None):
                return
            self._holder, waiting = run, {*self._waiting} - {run}
            self._stop()
        # Ctrl-C means that the arm is to stay still, whichever run had it.
        for other in waiting if isinstance(run.halted_by, KeyboardInterrupt) else ():
            other.stop(run.halted_by)  # type: ignore[arg-type]

    def _stop(self) -> None:
        with self._changed:
            if not self._stopped:
                self._stopped = True
                try:
                    self._connector.stop()
                except Exception as fault:
                    logger.error("The connector could not be stopped: %s", describe(fault))

    def release(self, run: Run) -> None:
        with self._changed:
            if self._holder is run:
                try:
                    self._connector.end_run()
                finally:
                    self._holder = None
                    self._lift_if_free()

    def _lift_if_free(self) -> None:
        """Between runs the connector's own methods work, whatever ended the last one."""
        self._changed.notify_all()
        if self._stopped and self._holder is None and not self._calls:
            self._stopped = False
            self._connector.begin_run()
