"""Watching one run: its warnings, the time of its nodes, and which of them to blame."""

from __future__ import annotations

import logging
import os
import threading
import time
from typing import Any

from gap_core import hookimpl
from gap_core.context import ExecutionResult, NodeContext, Run
from gap_core.errors import NodeExecutionError, RunHalted, VerificationFailed
from gap_core.events import Event, NodeFinished, NodeStarted, Note, RouteTaken, TraceSink
from gap_eval.messages import Failure, NodeTime

MAX_WARNINGS = 10


class Warnings(logging.StreamHandler):  # type: ignore[type-arg]
    """Keeps gap's warnings as it prints them, since what a successful episode prints is thrown away."""

    def __init__(self) -> None:
        super().__init__()
        self.setLevel(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if len(self.texts) < MAX_WARNINGS and record.getMessage() not in self.texts:
            self.texts.append(record.getMessage())

    def __enter__(self) -> Warnings:
        logging.getLogger("gap").addHandler(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        logging.getLogger("gap").removeHandler(self)


class Observer:
    """Pass it in `plugins=`. It keeps the id of the node at work in a file, which outlasts a crash."""

    def __init__(self, node_file: int) -> None:
        self._node_file = node_file
        self._lock = threading.Lock()
        self._halted_in: dict[BaseException, str] = {}
        self._last_route: RouteTaken | None = None
        self._containers: set[object] = set()
        """The running visits inside which other nodes have run."""
        self._failed_checkpoints: dict[tuple[str, str], str] = {}
        """By subgraph and name, the node at whose exit each failed, until it passes."""
        self.last_finished: str | None = None
        self.run: Run | None = None
        self.running: dict[NodeContext, float] = {}
        self.node_times: dict[str, NodeTime] = {}

    @hookimpl
    def gap_trace_sinks(self) -> list[TraceSink]:
        return [TraceSink("eval", lambda setup: self._open)]

    def _open(self, run: Run) -> Observer:
        self.run = run
        return self

    def handle(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, NodeStarted):
                self._started(event.ctx)
                self._note_node()
            elif isinstance(event, NodeFinished):
                self._finished(event)
                self._note_node()
            elif isinstance(event, Note) and event.kind == "checkpoint" and event.ctx:
                self._checked(event.ctx.node.id, event.data)
            elif isinstance(event, RouteTaken) and event.node.id == event.node.name:
                self._last_route = event

    def close(self, result: ExecutionResult) -> None:
        pass

    def _started(self, ctx: NodeContext) -> None:
        self._containers.update(frame for frame in ctx.lineage() if frame in self.running)
        self.running[ctx] = time.perf_counter()

    def _finished(self, event: NodeFinished) -> None:
        ctx = event.ctx
        elapsed_s = time.perf_counter() - self.running.pop(ctx)
        if isinstance(event.error, RunHalted):
            self._halted_in.setdefault(event.error, ctx.node.id)
        # A subgraph's time is its nodes', and a stream's is that of its whole scope.
        if ctx in self._containers:
            self._containers.remove(ctx)
        elif not ctx.detached:
            self.last_finished = ctx.node.id
            so_far = self.node_times.get(ctx.node.id, NodeTime(0, 0.0))
            self.node_times[ctx.node.id] = NodeTime(so_far.visits + 1, so_far.total_s + elapsed_s)

    def _checked(self, node_id: str, result: dict[str, Any]) -> None:
        key = result["subgraph"], result["name"]
        if result["passed"]:
            self._failed_checkpoints.pop(key, None)
        else:
            self._failed_checkpoints.setdefault(key, node_id)

    def _note_node(self) -> None:
        latest = next((ctx.node.id for ctx in reversed(self.running) if not ctx.detached), "")
        os.pwrite(self._node_file, latest.encode(errors="replace") + b"\0", 0)

    def blame(self, error: BaseException, exit_status: str | None) -> Failure:
        """An end node only reports a failure, so the blame goes to what sent the run there."""
        error = _origin(error)
        if (
            exit_status == "failure"
            and not isinstance(error, NodeExecutionError)
            and (route := self._last_route)
        ):
            taken = f"{route.value} -> {route.target}"
            return Failure(route.node.id, taken, f"{route.node.id!r} gave {route.value!r}. {error}")
        if isinstance(error, VerificationFailed) and self._failed_checkpoints:
            # The earliest, as the later ones probably follow from it.
            return Failure(next(iter(self._failed_checkpoints.values())), type(error).__name__, str(error))
        if not isinstance(error, NodeExecutionError):
            return Failure(self._halted_in.get(error), type(error).__name__, str(error))
        kind = type(error.cause).__name__
        # The copies of one node are one place to look.
        node, mark, copy = error.node_id.rpartition("#")
        return Failure(
            node if mark and copy.isdigit() else error.node_id, kind, error.detail.removeprefix(f"{kind}: ")
        )


def _origin(error: BaseException) -> BaseException:
    """The first failure of a node among an error's causes, or else that error."""
    cause = error.__cause__
    if isinstance(error, NodeExecutionError) and cause and not isinstance(cause, NodeExecutionError):
        cause = cause.__cause__  # A used workflow's failure end lies between the two.
    return _origin(cause) if isinstance(cause, NodeExecutionError) else error
