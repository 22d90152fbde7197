"""One run: what it has produced so far, and how it stops and finishes."""

from __future__ import annotations

import inspect
import logging
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from gap_core.cancel import CancelToken
from gap_core.context import Frame
from gap_core.errors import NodeExecutionError, TaskCancelled
from gap_core.secrets import Secrets
from gap_core.workers import Seats

if TYPE_CHECKING:
    from gap_core.compiler import Compiler
    from gap_core.connector import Connector
    from gap_core.events import Event, Sink

logger = logging.getLogger("gap")
_T = TypeVar("_T")

MAX_CAUGHT_ERRORS = 1000

current_run: ContextVar[Run | None] = ContextVar("gap_run", default=None)
"""The run that this code is a part of, on whichever of its threads."""


@attrs.define(eq=False)
class ExecutionResult:
    success: bool = False
    exit_status: str | None = None
    """The status of the end node, if one was reached."""
    outputs: dict[str, Any] = attrs.field(factory=dict)
    """Each subgraph's bound outputs, and the result of each top-level tool, script or router node."""
    trace_path: Path | None = None
    checkpoint_results: list[Any] = attrs.field(factory=list)
    error: BaseException | None = None
    caught_errors: list[NodeExecutionError] = attrs.field(factory=list)
    """The failures that `on_error` routed: the last 1,000."""
    duration_s: float = 0.0
    trace_error: str | None = None
    """Why the trace is not whole, if it is not. That never fails a run."""


def _release_locals(fault: BaseException | None) -> None:
    """Keep an error's tracebacks, but not the variables in them, such as each failed attempt's images."""
    seen = set()
    while fault is not None and id(fault) not in seen:
        seen.add(id(fault))
        frames = [frame for frame, _ in traceback.walk_tb(fault.__traceback__)]
        # A frame holds its callers too. Those that are still running refuse to be cleared.
        frames += [frame for frame, _ in traceback.walk_stack(frames[0])] if frames else []
        for frame in frames:
            if not frame.f_code.co_flags & inspect.CO_GENERATOR:  # Clearing a paused one would close it.
                with suppress(RuntimeError):
                    frame.clear()
        fault = fault.__cause__ or fault.__context__


class Run(Frame):
    """The root frame. Plugins keep what they need for one run in `state`."""

    def __init__(self, compiler: Compiler, inputs: dict[str, Any]) -> None:
        self.parent = None
        self.cancel_token = CancelToken()
        self.compiler = compiler
        self.setup = compiler.setup
        self.inputs = inputs
        self.result = ExecutionResult()
        self.state = {}
        self.sinks: tuple[Sink, ...] = ()
        self._dropped_sinks: dict[int, Sink] = {}
        self.connector: Connector | None = None
        """Set once nothing can refuse the run any more."""
        self.halted_by: BaseException | None = None
        self._halted_at = 0.0
        self._began_at = time.perf_counter()
        self._finishers: list[Callable[[], object]] = []
        self._finished = False
        self._stopping = threading.RLock()
        self._finishing = threading.Lock()

    @property
    def run(self) -> Run:  # type: ignore[override]
        # An attribute would be a cycle, and keep each finished run's arrays until the next collection.
        return self

    def shared(self, key: Any, make: Callable[[], _T]) -> _T:
        """`state[key]`, made on first use. Threads that race all get the same one."""
        value: _T = self.state[key] if key in self.state else self.state.setdefault(key, make())
        return value

    @property
    def secrets(self) -> Secrets:
        return self.shared(Secrets, self._given_secrets)

    def _given_secrets(self) -> Secrets:
        secrets = Secrets()
        secrets.learn(self.setup.literal_secrets, secret=True)
        secrets.learn(self.inputs)
        return secrets

    @property
    def seats(self) -> Seats:
        return self.shared(Seats, lambda: Seats(self.setup.pool, self.setup.max_node_workers))

    def emit(self, event: Event) -> None:
        for sink in self.sinks:
            try:
                sink.handle(event)
            except Exception as fault:
                self._sink_failed(fault)
                self.sinks = tuple(other for other in self.sinks if other is not sink)
                self._dropped_sinks[id(sink)] = sink

    def _sink_failed(self, fault: Exception) -> None:
        self.result.trace_error = self.result.trace_error or self.secrets.describe(fault)

    def failure(self, node_id: str, cause: BaseException) -> NodeExecutionError:
        """A node's failure, worded with no secret in it."""
        return NodeExecutionError(node_id, cause, self.secrets.describe(cause))

    def catch(self, fault: NodeExecutionError) -> None:
        """List a failure that was handled in the result's `caught_errors`."""
        caught = self.result.caught_errors
        if caught:
            _release_locals(caught[-1])  # By now its handler has returned too.
        caught.append(fault)
        del caught[:-MAX_CAUGHT_ERRORS]

    def on_finish(self, finisher: Callable[[], object]) -> None:
        """Call `finisher` as the run ends, the last added first, with `result` filled in.

        If it raises, a run that had not failed fails with that error.
        """
        self._finishers.append(finisher)

    def stop(self, cause: BaseException) -> None:
        """End the run with `cause`: cancel everything, refuse tool calls and stop the arm. The first cause wins."""
        with self._stopping:
            if self.halted_by is not None or self._finished:
                return
            self._halted_at = time.monotonic()
            self.halted_by = cause
            self.cancel_token.cancel(f"The run was stopped by {type(cause).__name__}.")
            if self.connector:
                try:
                    self.connector.stop()
                except Exception as fault:
                    logger.error("The connector could not be stopped: %s", self.secrets.describe(fault))

    def wait_for(self, done: threading.Event) -> None:
        """Wait for other threads' work: without limit, but once the run is stopped only for the grace time."""
        try:
            while not done.wait(0.05) and self.halted_by is None:
                pass
        except KeyboardInterrupt as interrupt:
            self.stop(interrupt)
        if not done.is_set() and self.wait_out({"": done}):
            logger.warning("A node did not stop within the grace time. It can call no more tools.")
            raise TaskCancelled(self.cancel_token.reason)

    def wait_out(self, tasks: Mapping[str, threading.Event]) -> list[str]:
        """Give cancelled tasks one grace time between them, and name those that are still running."""
        deadline = (self._halted_at or time.monotonic()) + self.setup.grace_s
        return [name for name, done in tasks.items() if not done.wait(deadline - time.monotonic())]

    def finish(self) -> ExecutionResult:
        """Settle the result, run the finishers and close the sinks. Only the first call does anything."""
        with self._finishing:
            with self._stopping:
                if self._finished:
                    return self.result
                self._finished = True
            result = self.result
            self.cancel_token.cancel("The run has ended.")
            result.error = self.halted_by or result.error
            result.success = result.error is None
            result.duration_s = time.perf_counter() - self._began_at
            while self._finishers:
                try:
                    self._finishers.pop()()
                except BaseException as fault:
                    if result.error:
                        logger.warning("While the run ended: %s", self.secrets.describe(fault))
                    result.success, result.error = False, result.error or fault
            sinks, self.sinks = (*self.sinks, *self._dropped_sinks.values()), ()
            for sink in sinks:
                try:
                    sink.close(result)
                except Exception as fault:
                    self._sink_failed(fault)
            if result.trace_error:
                logger.warning("The trace is not whole: %s", result.trace_error)
            return result
