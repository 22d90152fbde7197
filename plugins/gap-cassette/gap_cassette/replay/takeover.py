"""A replay that goes live: at one visit, once every call of its recording has been made again."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import attrs

from gap_cassette.cassette import Cassette
from gap_cassette.replay.player import ORDER, Player, Replay, caller
from gap_core.context import Call, CancelToken, ExecutionResult, Frame, NodeContext, Run
from gap_core.errors import BadInput, PipelineError, ReplayExhausted, ReplayMismatch, TaskCancelled
from gap_core.events import Event, NodeStarted
from gap_core.extensions import Setup
from gap_core.tools import Tool


@attrs.frozen
class Handover:
    """Where a recording ends, and what is to happen there."""

    address: str
    """The visit that the run goes live at."""
    midway: bool
    """Whether the recording goes on past that visit's start."""
    visits: Mapping[str, bool]
    """Those that had begun by the recording's end, each with whether it had ended too."""
    required: Sequence[str]
    """The address of each call that is not optional."""
    replayed: Callable[[Run, int], object]
    """Told the number of each call that is answered."""
    go_live: Callable[[NodeContext], object]
    """It may raise, to refuse."""
    refusal: Callable[[str, str], BadInput]
    """Given how the run departs from the recording, and the recorded visit at or before which it does."""


class Takeover(Player):
    """The tools are the live ones, so the recorded interfaces do not matter: the arguments are compared."""

    def __init__(self, setup: Setup, cassette: Cassette, handover: Handover) -> None:
        self.handover = handover
        super().__init__(setup, cassette)
        self.advice = ""

    def prepare_tools(self) -> None:
        pass

    def install(self) -> None:
        # Before any starter that would reach the outside, such as the observation stream's.
        self.setup.starters.append(lambda run: run.state.setdefault(Replay, _Resumed(self, run)), order=1)
        self.replay_cancellations()
        self.setup.sink_openers.append(lambda run: run.state[Replay], order=ORDER)

    def layer(self, tool: Tool, call: Call) -> Call:
        if not tool.external:
            return call
        return lambda ctx, arguments: ctx.run.state[Replay].call(ctx, tool, arguments, call)


class _Resumed(Replay):
    """It follows the visits as a sink."""

    def __init__(self, takeover: Takeover, run: Run) -> None:
        super().__init__(takeover, run)
        self._handover = handover = takeover.handover
        self._left = Counter(handover.required)
        self._there: NodeContext | None = None
        self._last_known = next(iter(handover.visits), handover.address)
        self._live = CancelToken()  # As an event that can be waited for together with a frame's token.
        self._advancing = threading.Lock()
        run.replays = self._replays

    def _replays(self, frame: Frame) -> bool:
        """A visit beside the handover's, which had not ended, takes its time again."""
        address = frame.address
        encloses = not address or self._handover.address.startswith(f"{address}/")
        return address in self._left or self._had_ended(address) or (encloses and not self._live.is_set())

    def _had_ended(self, address: str) -> bool:
        """Whether that visit had, or one that it lies in."""
        while address and not self._handover.visits.get(address):
            address = address.rpartition("/")[0]
        return bool(address)

    def handle(self, event: Event) -> None:
        if not isinstance(event, NodeStarted) or event.ctx.detached or self._live.is_set():
            return
        ctx, handover = event.ctx, self._handover
        with suppress(TaskCancelled):  # The visit finds its token set.
            if ctx.address in handover.visits:
                self._last_known = ctx.address
            if ctx.address == handover.address:
                self._there = ctx
                self._advance()
                if not handover.midway:
                    self._await_live(ctx, "")

    def close(self, result: ExecutionResult) -> None:
        pass

    def call(self, ctx: NodeContext, tool: Tool, arguments: dict[str, Any], live: Call) -> Any:
        optional = Tool.OPTIONAL in tool.tags
        if ctx.detached:
            return self._in_background(ctx, tool, partial(live, ctx, arguments))
        if not optional:
            ctx.cancel_token.raise_if_set()
        if call := self.matching(ctx, tool, arguments):
            return self.outcome(call)
        if optional:
            # What was not recorded of the past is unknown. Anything else is read once the world is back.
            if not self._had_ended(ctx.address) and not self._replays(ctx):
                self.cancellations.await_others(ctx, self._live.is_set)
            return live(ctx, arguments) if self._live.is_set() and not self._had_ended(ctx.address) else None
        self.cancellations.hold(ctx)
        ctx.cancel_token.raise_if_set()
        unrecorded = f"{caller(ctx)} called {tool.name}, which the recorded run did not do there."
        if self._had_ended(ctx.address):
            self.halt(ReplayExhausted(unrecorded), ctx.address)
        self._await_live(ctx, unrecorded)
        return live(ctx, arguments)

    def _in_background(self, ctx: Frame, tool: Tool, live: Callable[[], Any]) -> Any:
        """A stream fails again where it did. Otherwise it starts as the run goes live, if its scope lasts so long."""
        recorded = self.take(ctx, tool) if Tool.OPTIONAL in tool.tags else None
        if recorded and recorded.error:
            return self.outcome(recorded)
        woken = CancelToken(ctx.cancel_token)
        with self._live.on_cancel(woken.cancel):
            woken.wait()
        return live()

    def taken(self, ctx: Frame, tool: Tool, number: int) -> None:
        with self._advancing:
            if not self._live.is_set():
                self._handover.replayed(self.run, number)
            if Tool.OPTIONAL not in tool.tags:
                self._left[ctx.address] -= 1
                if not self._left[ctx.address]:
                    del self._left[ctx.address]
        self._advance()

    def _advance(self) -> None:
        with self._advancing:
            if self._there is None or self._left or self._live.is_set() or self.run.halted_by:
                return
            try:
                self._handover.go_live(self._there)
            except Exception as fault:
                self.run.stop(fault)
                raise TaskCancelled(self.run.cancel_token.reason) from fault
            self._live.cancel()

    def _await_live(self, ctx: Frame, unrecorded: str) -> None:
        if not self._live.is_set():
            self.cancellations.await_others(ctx, self._live.is_set)
        ctx.cancel_token.raise_if_set()
        if self._live.is_set():
            return
        if self._there is None or not (unused := self.first_unused()):
            self.halt(ReplayExhausted(unrecorded), ctx.address)
        self.halt(ReplayMismatch(f"The visit {unused.at} no longer calls {unused.tool}."), unused.at)

    def halt(self, fault: BaseException, address: str = "") -> NoReturn:
        if not isinstance(fault, BadInput):
            known = address if address in self._handover.visits else self._last_known
            fault = self._handover.refusal(str(fault).strip(), known)
        super().halt(fault)

    def finish(self) -> None:
        result = self.run.result
        error = result.error
        if self._live.is_set() or isinstance(error, BadInput) or not isinstance(error, PipelineError | None):
            return
        if error or not (unused := self.first_unused()):
            how = str(error or "The run ended without coming to it.")
            address = getattr(error, "address", "")
        else:
            how, address = f"The visit {unused.at} no longer calls {unused.tool}.", unused.at
        known = address if address in self._handover.visits else self._last_known
        result.success, result.error = False, self._handover.refusal(how, known)
        result.error.__cause__ = error
