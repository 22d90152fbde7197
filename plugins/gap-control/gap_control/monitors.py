"""`monitors`: checks that run before a node and at every control step of it, and fail it by raising."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import attrs

from gap_control.layers import own_failure, root_cause, run_in
from gap_core.context import Branch, Call, Frame, NodeContext
from gap_core.errors import NodeExecutionError, NodeTimeout, TaskCancelled, ToolError
from gap_core.kinds import Action
from gap_core.model import Node
from gap_core.tools import Tool

PERIOD_S = 0.02
"""Between two checks, with no simulator to set the pace."""
LIMIT_S = 5.0
"""For a check with no `timeout_s`. One that hangs would leave a real arm moving unwatched."""


def with_monitors(action: Action, monitors: list[Node]) -> Action:
    def run(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        try:
            for monitor in monitors:
                ctx.run_copy(monitor.name)
        except NodeExecutionError as fault:
            raise own_failure(ctx, action, root_cause(fault)) from None

        watch = _Watch(ctx, branch := ctx.branch(), monitors)
        try:
            with watch.running():
                output = run_in(branch, action, arguments, math.inf)
            branch.cancel_token.raise_if_set()
            return output
        except TaskCancelled:
            ctx.cancel_token.raise_if_set()
            try:
                ctx.contact("control:monitors", watch.raise_failure)
            except (Exception, SystemExit) as fault:
                raise own_failure(ctx, action, fault) from None
            raise

    return attrs.evolve(action, run=run)


class _Watch:
    """The checks after the first. They follow the outside world, so a replay takes their outcome as recorded."""

    def __init__(self, ctx: NodeContext, watched: Branch, monitors: list[Node]) -> None:
        self._run, self._watched, self._monitors = ctx.run, watched, monitors
        self._frame = ctx.aside("monitors")
        self._count = 0
        self._checking: tuple[Node, float] | None = None
        """The monitor that is running, and since when."""
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        run, connector = self._run, self._run.setup.connector
        in_step = connector is not None and connector.simulated
        if not (in_step or run.setup.offline):
            run.start_thread(self._poll, then=bool)
            run.start_thread(self._fail_if_stuck, then=bool)
        try:
            with run.clock.on_step(self._check) if in_step else nullcontext():
                yield
        finally:
            with self._lock:
                self._frame.cancel_token.cancel("The node that it monitors has ended.")

    def raise_failure(self, ctx: Frame) -> None:
        if self._failure:
            raise self._failure

    def _poll(self) -> None:
        due_at = time.monotonic() + PERIOD_S
        while not self._frame.cancel_token.wait(max(due_at - time.monotonic(), 0)):
            due_at = max(due_at, time.monotonic()) + PERIOD_S
            if not self._run.replaying:
                self._check()

    def _fail_if_stuck(self) -> None:
        while not self._frame.cancel_token.wait(5 * PERIOD_S):
            if checking := self._checking:
                monitor, since = checking
                if "timeout_s" not in monitor.fields and self._run.clock.now() - since > LIMIT_S:
                    advice = "If it needs longer, give it a timeout_s."
                    error = NodeTimeout(f"The monitor {monitor.id!r} took more than {LIMIT_S:g} s. {advice}")
                    self._fail(monitor.id, error)

    def _check(self) -> None:
        if self._watched.cancel_token.is_set() or self._watched.replaying:
            return
        self._count += 1
        try:
            for monitor in self._monitors:
                self._checking = monitor, self._run.clock.now()
                with self._run.traced_on_failure():
                    self._frame.run_copy(monitor.name, copy=self._count)
        except NodeExecutionError as fault:
            self._fail(fault.node_id, root_cause(fault))
        except TaskCancelled:
            pass
        except BaseException as halt:
            self._run.stop(halt)
        finally:
            self._checking = None

    def _fail(self, monitor_id: str, error: BaseException) -> None:
        with self._lock:
            if not (self._frame.cancel_token.is_set() or self._watched.cancel_token.is_set()):
                self._failure = error
                self._watched.cancel(f"The monitor {monitor_id!r} failed.")


def refusing_motions(monitors: frozenset[str], tool: Tool, call: Call) -> Call:
    """A layer. A monitor runs in the middle of a motion, so one of its own would wait for ever, or fight it."""
    if "sim_step" not in tool.tags and tool.name not in ("robot.stop", "sim.reset"):
        return call

    def guarded(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if any(isinstance(frame, NodeContext) and frame.node.id in monitors for frame in ctx.lineage()):
            raise ToolError(tool.name, "A monitor cannot command the arm. To halt it, raise an error.")
        return call(ctx, arguments)

    return guarded
