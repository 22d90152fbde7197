"""Pausing a run before a visit, with the arm still and the time limits paused."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs

import gap_codec as codec
from gap_core.context import Call, Frame, NodeContext, Run
from gap_core.errors import BadInput, TaskCancelled
from gap_core.events import Note
from gap_core.extensions import Setup
from gap_core.findings import listing
from gap_core.model import Node
from gap_core.tools import Tool
from gap_core.values.copy import copy_value
from gap_debug.breakpoints import into_pdb
from gap_debug.breakpoints.changes import keep_changes
from gap_debug.breakpoints.places import checked_places

logger = logging.getLogger("gap")

ACTIONS = ("continue", "step", "pdb", "stop")

_POLL_S = 0.02
_may_move = ContextVar("gap_may_move_at_a_pause", default=False)


@attrs.frozen
class Pause:
    """What `on_break` is given. It returns one of `ACTIONS`, or None to continue."""

    ctx: NodeContext
    inputs: dict[str, Any]
    """What the node will be called with. Change it in place."""

    @property
    def node(self) -> str:
        return self.ctx.node_id

    @property
    def address(self) -> str:
        return self.ctx.address

    @property
    def outputs(self) -> dict[str, Any]:
        """A copy of what the earlier nodes of its scope gave, with the scope's inputs under `in`."""
        outputs: dict[str, Any] = copy_value(dict(self.ctx.outputs))
        return outputs


def add_breakpoints(setup: Setup, on_break: Callable[[Pause], str | None]) -> None:
    places = checked_places(setup.options["breakpoints"] or (), setup)

    def layer(node: Node, call: Call) -> Call:
        return lambda ctx, arguments: ctx.run.state[_Pauses].visit(call, ctx, arguments)

    def motion_layer(tool: Tool, call: Call) -> Call:
        if "sim_step" not in tool.tags:
            return call
        return lambda ctx, arguments: ctx.run.state[_Pauses].move(call, ctx, arguments)

    setup.starters.append(lambda run: run.state.setdefault(_Pauses, _Pauses(run, places, on_break)))
    setup.layers.append(motion_layer)
    setup.visit_layers.append(layer, order=10)
    setup.visit_layers.append(into_pdb.layer, order=99)


class _Pauses:
    """Those of one run. They take turns, and no motion begins until the last has ended."""

    def __init__(self, run: Run, places: set[str], on_break: Callable[[Pause], str | None]) -> None:
        self._run, self._places, self._on_break = run, places, on_break
        self._stepping = bool(run.setup.options["step"])
        self._changed = threading.Condition()
        self._pauses = self._motions = 0
        self._in_turn = False
        self._unreached = set(places)
        run.on_finish(self._warn_of_unreached)

    def visit(self, call: Call, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if self._is_due(ctx):
            self._unreached.difference_update(_names_of(ctx))
            with self._arm_at_rest(ctx):
                # An earlier pause may have ended the stepping while this one waited.
                if self._is_due(ctx) and self._pause(ctx, arguments) == "pdb":
                    into_pdb.request(ctx)
                    with _moving():
                        return call(ctx, arguments)
        return call(ctx, arguments)

    def _warn_of_unreached(self) -> None:
        if self._unreached and not isinstance(self._run.result.error, KeyboardInterrupt):
            logger.warning(
                "The run ended without reaching the breakpoint %s.", listing(sorted(self._unreached))
            )

    def _is_due(self, ctx: NodeContext) -> bool:
        if _may_move.get() or (ctx.detached and ctx.copy is not None):
            return False  # Such as a monitor's check, in the middle of a motion.
        if not self._places.isdisjoint(_names_of(ctx)):
            return True
        setup = self._run.setup
        if ctx.replaying and not setup.offline:
            return False  # A resumed run is stepped from where it goes live.
        return self._stepping and not ctx.detached and not setup.kinds[ctx.node.type].instant

    def _pause(self, ctx: NodeContext, arguments: dict[str, Any]) -> str:
        before = {name: _fingerprint(value) for name, value in arguments.items()}
        self._run.emit(Note(ctx, "pause", {"paused": True}))
        try:
            answer = self._on_break(Pause(ctx, arguments))
            action = "continue" if answer is None else answer  # False may well mean "do not".
            if action not in ACTIONS:
                raise BadInput(
                    f"on_break returned {action!r:.60}. Return None, or one of {listing(ACTIONS)}."
                )
        except Exception as fault:
            self._run.stop(fault)  # It is no failure of the node, for a retry or `on_error` to go on from.
        ctx.cancel_token.raise_if_set()
        changed = {
            name: value for name, value in arguments.items() if _fingerprint(value) != before.get(name)
        }
        self._run.emit(Note(ctx, "pause", {"paused": False, "action": action, "changed": changed}))
        if action == "stop":
            self._unreached.clear()
            self._run.stop(
                stop := TaskCancelled(f"The run was stopped at the breakpoint before {ctx.address}.")
            )
            raise stop
        if changed:
            keep_changes(ctx, changed)
        self._stepping = action != "continue"
        return "step" if action == "pdb" and not into_pdb.function_of(ctx) else action

    @contextmanager
    def _arm_at_rest(self, ctx: NodeContext) -> Iterator[None]:
        """Motions that are under way run to their end, under their time limits, so that going on is safe."""
        connector = self._run.setup.connector
        with self._changed:
            self._pauses += 1
        try:
            with self._changed:
                self._wait(
                    ctx, lambda: self._in_turn or self._motions or (connector and connector.is_moving())
                )
                self._in_turn = True
            try:
                with self._run.clock.paused():
                    yield
            finally:
                self._in_turn = False
        finally:
            with self._changed:
                self._pauses -= 1
                self._changed.notify_all()

    def move(self, call: Call, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if _may_move.get():
            return call(ctx, arguments)
        with self._changed:
            self._wait(ctx, lambda: self._pauses)
            self._motions += 1
        try:
            with _moving():
                return call(ctx, arguments)
        finally:
            with self._changed:
                self._motions -= 1
                self._changed.notify_all()

    def _wait(self, frame: Frame, is_blocked: Callable[[], object]) -> None:
        while is_blocked():
            frame.cancel_token.raise_if_set()
            self._changed.wait(_POLL_S)


def _names_of(ctx: NodeContext) -> tuple[str, ...]:
    return ctx.node.id, ctx.node.name, ctx.node_id, ctx.address


@contextmanager
def _moving() -> Iterator[None]:
    """What a motion calls, or the node that pdb is in, must not wait for the pause that waits for it."""
    outer = _may_move.set(True)
    try:
        yield
    finally:
        _may_move.reset(outer)


def _fingerprint(value: Any) -> object:
    try:
        return codec.encode(value)
    except Exception:
        return id(value)
