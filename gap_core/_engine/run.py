"""One run: how it stops and finishes."""

from __future__ import annotations

import contextvars
import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from gap_core import context
from gap_core._engine.clock import Clock
from gap_core._engine.frames import Frame, NodeContext
from gap_core._engine.workers import WorkerLimit
from gap_core.context import CancelToken, ExecutionResult
from gap_core.errors import NodeExecutionError, describe
from gap_core.events import Event, Sink
from gap_core.values.secrets import Secrets

if TYPE_CHECKING:
    from gap_core._engine.dispatch import Dispatcher

logger = logging.getLogger("gap")

MAX_CAUGHT_ERRORS = 1000
_ERRORS_WITH_VARIABLES = 10
_POLL_S = 0.01
_held_events = contextvars.ContextVar[list[tuple["Run", Event]] | None]("gap_held_events", default=None)


def _without_secrets(record: logging.LogRecord) -> bool:
    if run := context.current_run():
        record.msg, record.args = run.secrets.scrub(record.getMessage(), message=True), ()
    return True


logger.addFilter(_without_secrets)


def _start_thread(
    threads: set[threading.Thread], job: Callable[[], object], then: Callable[[], object]
) -> None:
    def work() -> None:
        threads.add(thread)
        job()
        threads.discard(thread)
        then()

    # A daemon, so that a stuck node cannot hold up the exit of the process.
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(work,), name="gap-worker", daemon=True
    )
    thread.start()


class Run(Frame, context.Run):
    caller: NodeContext | None

    def __init__(self, dispatcher: Dispatcher, inputs: dict[str, Any], caller: NodeContext | None) -> None:
        self.caller = caller
        self.parent = self.halted_by = None
        self.cancel_token = CancelToken(caller.cancel_token if caller else None)
        self.dispatcher, self.setup, self.ownership = dispatcher, dispatcher.setup, dispatcher.ownership
        self.inputs, self.result = inputs, ExecutionResult()
        self.state, self.outputs, self.visits, self.sinks = {}, {}, {}, ()
        self.halts: dict[Callable[[], object], Frame] = caller.run.halts if caller else {}
        """What ends each motion that may be under way, with the frame that began it."""
        self.has_begun = False
        """Whether nothing can refuse it any more."""
        self.threads = set()
        self._dropped_sinks: list[Sink] = []
        self._began_at, self._halted_at = time.perf_counter(), 0.0
        self._finishers: list[Callable[[], object]] = []
        self._finished = False
        self._stopping, self._finishing = threading.RLock(), threading.Lock()

    @property
    def run(self) -> Run:  # type: ignore[override]
        # An attribute would be a cycle, and keep each finished run's arrays until the next collection.
        return self

    def replays(self, frame: context.Frame) -> bool:
        return self.setup.offline

    @property
    def secrets(self) -> Secrets:  # type: ignore[override]
        return self.shared(Secrets, self._given_secrets)

    def _given_secrets(self) -> Secrets:
        own = Secrets(self.inputs)
        own.include(self.setup.secrets)
        if self.caller is None:
            return own
        self.caller.run.secrets.include(own)
        return self.caller.run.secrets

    @property
    def clock(self) -> Clock:  # type: ignore[override]
        return self.caller.run.clock if self.caller else self.shared(Clock, Clock)

    def workers(self, count: int | None = None) -> WorkerLimit:
        """The run's own limit, or a new one of `count`."""
        make = partial(
            WorkerLimit, partial(_start_thread, self.threads), count or self.setup.max_node_workers
        )
        return make() if count else self.shared(WorkerLimit, make)

    def start_thread(self, job: Callable[[], object], then: Callable[[], object]) -> None:
        _start_thread(self.threads, job, then)

    @contextmanager
    def traced_on_failure(self) -> Iterator[None]:
        held: list[tuple[Run, Event]] = []
        outer = _held_events.set(held)
        try:
            yield
            held.clear()
        finally:
            _held_events.reset(outer)
            for run, event in held:
                run.emit(event)

    def emit(self, event: Event) -> None:
        if self.sinks and (held := _held_events.get()) is not None:
            held.append((self, event))
            return
        for sink in self.sinks:
            try:
                sink.handle(event)
            except Exception as fault:
                self._sink_failed(fault)
                self.sinks = tuple(other for other in self.sinks if other is not sink)
                self._dropped_sinks.append(sink)

    def _sink_failed(self, fault: Exception) -> None:
        self.result.trace_error = self.result.trace_error or self.secrets.describe(fault)

    def catch(self, fault: NodeExecutionError) -> None:
        caught = self.result.caught_errors
        caught.append(fault)
        # A traceback keeps its variables alive, such as the images of each failed attempt.
        for old in caught[-_ERRORS_WITH_VARIABLES - 1 : -_ERRORS_WITH_VARIABLES]:
            traceback.clear_frames(old.__traceback__)
            traceback.clear_frames(old.cause.__traceback__)
        del caught[:-MAX_CAUGHT_ERRORS]

    def on_finish(self, finisher: Callable[[], object]) -> None:
        self._finishers.append(finisher)

    def stop(self, cause: BaseException) -> None:
        with self._stopping:
            if self.halted_by is not None or self._finished:
                return
            self._halted_at = time.monotonic()
            self.halted_by = cause
            self.cancel_token.cancel(f"The run was stopped by {type(cause).__name__}.")
            if self.ownership and self.has_begun:
                self.ownership.stop(self)
        if self.caller and isinstance(cause, KeyboardInterrupt):
            self.caller.run.stop(cause)

    def grace_deadline(self) -> float:
        """When the tasks that are cancelled now must have returned, on the monotonic clock."""
        return (self._halted_at or time.monotonic()) + self.setup.grace_s

    def wait_for(self, done: threading.Event, is_overdue: Callable[[], bool] = lambda: False) -> None:
        """Wait for another thread's work. Once the run is stopped or the work overdue, it has the grace time."""
        try:
            while not done.wait(_POLL_S) and self.halted_by is None and not is_overdue():
                pass
        except KeyboardInterrupt as interrupt:
            self.stop(interrupt)
        if not done.is_set() and not done.wait(self.grace_deadline() - time.monotonic()):
            logger.warning("A node did not stop within the grace time. It can call no more tools.")

    def finish(self) -> ExecutionResult:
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
            if ownership := self.ownership:
                self.on_finish(lambda: ownership.release(self))
            while self._finishers:
                try:
                    self._finishers.pop()()
                except BaseException as fault:
                    if result.error:
                        logger.warning("While the run ended: %s", describe(fault))
                    result.success, result.error = False, result.error or fault
            sinks, self.sinks, self.halts = (*self.sinks, *self._dropped_sinks), (), {}
            for sink in {id(each): each for each in sinks}.values():
                try:
                    sink.close(result)
                except Exception as fault:
                    self._sink_failed(fault)
            if result.trace_error:
                logger.warning("The trace is incomplete: %s", result.trace_error)
            return result
