"""Replay: a layer that answers each external call from a cassette, and stops a run that departs from it."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, NoReturn

from gap_cassette.cassette import Cassette
from gap_cassette.matching.arguments import differences, summarise
from gap_cassette.matching.credentials import restored
from gap_cassette.matching.interfaces import changed_tools, stand_in
from gap_cassette.matching.order import Mark, Order
from gap_cassette.records import Call
from gap_cassette.replay.cancellations import CancellationReplay
from gap_cassette.replay.queues import Queues
from gap_codec import Raised
from gap_core.context import Call as ToolCall
from gap_core.context import Frame, NodeContext, Run
from gap_core.errors import (
    BadInput,
    GraphValidationError,
    ReplayExhausted,
    ReplayMismatch,
    RunHalted,
    TaskCancelled,
)
from gap_core.extensions import Setup
from gap_core.findings import Finding, error
from gap_core.tools import Tool

ORDER = 81
"""Of the layer. Guards, the trace and a recording lie outside it, so they count and note what it answers."""
_RECORD_AGAIN = "If that is meant, record the cassette again."
_MAX_WORKERS = 1024
_NO_TOOL = frozenset({Tool.CONTACT, Tool.ABSENT})
"""The tags of what no workflow can name: a stream's read, or a tool that nothing provided."""


class _Lacking(NamedTuple):
    """Stands for an input that a trace could not hold."""

    why: str


class Player:
    """What the replays of one executor share."""

    def __init__(self, setup: Setup, cassette: Cassette) -> None:
        self.setup, self.cassette = setup, cassette
        self.manifests, self.ending = cassette.header.manifests, cassette.header.ending
        self.by_order = setup.options["match"] == "order" or not cassette.has_addresses
        self.optional = {name for name, each in self.manifests.items() if Tool.OPTIONAL in each.tags}
        self.advice = "If that is meant, run it live." if cassette.is_trace else _RECORD_AGAIN
        self._tools = {name: each for name, each in self.manifests.items() if _NO_TOOL.isdisjoint(each.tags)}
        self.prepare_tools()
        lacking = {name: _Lacking(why) for name, why in cassette.header.lacking_inputs.items()}
        setup.default_inputs |= cassette.header.inputs | lacking
        setup.starters.append(self._require_inputs, order=0)
        setup.layers.append(self.layer, order=ORDER)
        self.install()

    def prepare_tools(self) -> None:
        if faults := [*self._give_tools(), *self._unrecorded_tools()]:
            raise GraphValidationError(faults)

    def install(self) -> None:
        self.setup.starters.append(lambda run: run.state.setdefault(Replay, Replay(self, run)), order=ORDER)
        if self.ending.cuts or self.ending.interrupted:
            self.replay_cancellations()

    def replay_cancellations(self) -> None:
        setup = self.setup
        setup.sink_openers.append(lambda run: run.state[Replay].cancellations, order=ORDER)
        setup.visit_layers.append(lambda node, call: partial(_visit_until_cancelled, call), order=0)
        # The branches that were under way together must be so again.
        setup.max_node_workers = max(setup.max_node_workers, min(self.ending.workers, _MAX_WORKERS))

    def _require_inputs(self, run: Run) -> None:
        for name, value in run.inputs.items():
            if isinstance(value, _Lacking):
                raise BadInput(
                    f"{self.cassette.path} could not store the input {name!r}: {value.why}. Give it again."
                )

    def _give_tools(self) -> Iterator[Finding]:
        """Stand in for each recorded tool, or compare it with the one that is here."""
        setup, places = self.setup, dict(self.setup.workflow.named_tools())
        changed = changed_tools(setup, self.cassette.header, typed=self.cassette.has_addresses)
        for name, manifest in self._tools.items():
            if setup.tools.loaded(name) is None:
                setup.tools.add([stand_in(name, manifest)], "the cassette", connector=True)
            if found := changed.get(name):
                message = f"{name} has changed since {self.cassette.path} was recorded: {'; '.join(found)}."
                yield error("changed-interface", places.get(name, ()), message, self.advice)

    def _unrecorded_tools(self) -> Iterator[Finding]:
        outside = {name.partition(".")[0] for name in self.manifests}
        for name, place in self.setup.workflow.named_tools():
            if name in self._tools:
                continue
            tool = self.setup.tools.find(name)
            if tool.external if tool else Tool.is_reserved(name) or name.partition(".")[0] in outside:
                yield self.unrecorded(name, place)

    def unrecorded(self, name: str, place: tuple[str | int, ...], caller: str = "") -> Finding:
        what = "trace" if self.cassette.is_trace else "cassette"
        message = f"The {what} {self.cassette.path} has no tool {name!r}{caller}."
        return error("unrecorded-tool", place, message, self.advice)

    def layer(self, tool: Tool, call: ToolCall) -> ToolCall:
        if not tool.external and tool.name not in self.manifests:
            return call
        return lambda ctx, arguments: ctx.run.state[Replay].answer(ctx, tool, arguments)


def _visit_until_cancelled(call: ToolCall, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
    return ctx.run.state[Replay].cancellations.visit(call, ctx, arguments)


class Replay:
    """One run's way through the cassette."""

    def __init__(self, player: Player, run: Run) -> None:
        self.run, self.cancellations = run, CancellationReplay(player.ending)
        self._player = player
        self._path = player.cassette.path
        self._queues = Queues(player.cassette, lambda call: self._key(call.tool, call.at))
        self._order, self._lock = Order(), threading.Lock()
        run.on_finish(self.finish)

    def _key(self, tool: str, address: str) -> Hashable:
        if self._player.by_order:
            return tool
        return (address, tool) if tool in self._player.optional else address

    def answer(self, ctx: Frame, tool: Tool, arguments: dict[str, Any]) -> Any:
        optional = Tool.OPTIONAL in tool.tags
        if not optional:
            ctx.cancel_token.raise_if_set()
            if ctx.detached:
                raise TaskCancelled("A replay does not run background tasks.")
        if call := self.matching(ctx, tool, arguments):
            return self.outcome(call)
        if not optional:
            with self._halting(ctx):
                self._go_past_the_end(ctx, tool)
        return None

    def matching(self, ctx: Frame, tool: Tool, arguments: dict[str, Any]) -> Call | None:
        """The recorded call that is due here, if there is one. If it is another call, that ends the run."""
        with self._halting(ctx):
            if (call := self.take(ctx, tool, arguments)) is None:
                return None
            if Tool.OPTIONAL not in tool.tags:
                self.cancellations.count_call(ctx)
            if call.cancelled:
                self._go_past_the_end(ctx, tool)
            return call

    def outcome(self, call: Call) -> Any:
        if call.error:
            raise call.error.rebuild()
        return restored(call.result, self.run.secrets)

    def take(self, ctx: Frame, tool: Tool, arguments: dict[str, Any] | None = None) -> Call | None:
        if tool.name not in self._player.manifests:
            return None
        with self._lock:
            if (call := self._queues.take(self._key(tool.name, ctx.address))) is None:
                return None
            number = self._queues.last_taken
            if not self._player.by_order and Tool.OPTIONAL not in tool.tags:
                earlier = self._order.add(ctx, Mark(call.after, call.tool, call.at))
                if earlier.number >= number:
                    raise ReplayMismatch(
                        f"{caller(ctx)} called {tool.name} after {earlier.at} had called {earlier.tool}, "
                        f"where {self._path} has them the other way round. {self._player.advice}"
                    )
        if arguments is not None and not self._player.by_order:
            self._compare(ctx, tool, arguments, call)
        self.taken(ctx, tool, number)
        return call

    def taken(self, ctx: Frame, tool: Tool, number: int) -> None:
        """For a subclass: the call of this number has been made again."""

    @contextmanager
    def _halting(self, ctx: Frame) -> Iterator[None]:
        try:
            yield
        except (BadInput, ReplayExhausted, ReplayMismatch) as fault:
            self.halt(fault, ctx.address)

    def halt(self, fault: BaseException, address: str = "") -> NoReturn:
        """End the run with `fault`, and unwind with something that no `except Exception` catches."""
        self.run.stop(fault)
        if isinstance(fault, RunHalted):
            raise fault
        raise TaskCancelled(self.run.cancel_token.reason) from fault

    def _compare(self, ctx: Frame, tool: Tool, arguments: dict[str, Any], call: Call) -> None:
        if call.tool != tool.name:
            raise ReplayMismatch(
                f"{caller(ctx)} called {tool.name}, where {self._path} has {call.tool}. {self._player.advice}"
            )
        try:
            found = next(differences(call.arguments, summarise(arguments), self.run.secrets), None)
        except Exception as fault:
            reason = self.run.secrets.describe(fault)
            raise ReplayMismatch(
                f"{caller(ctx)} called {tool.name} with arguments that cannot be compared with {self._path}: {reason}."
            ) from fault
        if found:
            raise ReplayMismatch(
                f"{caller(ctx)} called {tool.name} with {found.path} = {found.given}, "
                f"where {self._path} has {found.recorded}. {self._player.advice}"
            )

    def _go_past_the_end(self, ctx: Frame, tool: Tool) -> NoReturn:
        """A call that the cassette lacks is a fault, unless the recorded run was stopped before it could end."""
        ending = self._player.ending
        self.cancellations.hold(ctx)
        if ending.interrupted and ending.failure:
            self.cancellations.await_others(ctx, lambda: self.first_unused() is None)
            if self.first_unused() is None:
                self.halt(_interruption(ending.failure))
        ctx.cancel_token.raise_if_set()
        if tool.name not in self._player.manifests and Tool.CONTACT not in tool.tags:
            place = ctx.node.path if isinstance(ctx, NodeContext) else ()
            raise GraphValidationError(
                [self._player.unrecorded(tool.name, place, ", which this node called")]
            )
        hint = (
            f" The recorded run failed with {ending.failure}" if ending.failure else f" {self._player.advice}"
        )
        whose = "that tool" if self._player.by_order else "that visit"
        raise ReplayExhausted(
            f"{caller(ctx)} called {tool.name}, but {self._path} has no more calls of {whose}.{hint}"
        )

    def first_unused(self) -> Call | None:
        return next((call for call in self._queues.rest() if call.tool not in self._player.optional), None)

    def finish(self) -> None:
        ending, failure = self._player.ending, self.run.result.error
        # A run that fails as the recorded one did is still a departure if it does so early.
        as_recorded = (
            ending.failure and not ending.interrupted and type(failure).__name__ == ending.failure.name
        )
        if failure is not None and not as_recorded:
            return
        if unused := self.first_unused():
            where = f" at {unused.at}" if unused.at else ""
            raise ReplayMismatch(
                f"The run left calls in {self._path} unused, the first being {unused.tool}{where}. "
                f"{self._player.advice}"
            )
        if ending.interrupted and ending.failure:
            raise _interruption(ending.failure)


def _interruption(failure: Raised) -> BaseException:
    if "builtins:KeyboardInterrupt" in failure.classes:
        return TaskCancelled("The recorded run was interrupted here.")
    return failure.rebuild()


def caller(ctx: Frame) -> str:
    if isinstance(ctx, NodeContext):
        return f"Node {ctx.node_id!r} (visit {ctx.address})"
    return f"The visit {ctx.address}" if ctx.address else "The run"
