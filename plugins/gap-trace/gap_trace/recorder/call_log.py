"""A run's external calls as a cassette would hold them, and its connector's states. It loads with the first call."""

from __future__ import annotations

import marshal
from collections.abc import Iterable
from typing import Any

import attrs

from gap_cassette.matching.arguments import summarise
from gap_cassette.matching.interfaces import header_fields
from gap_cassette.recording.capture import Capture, error_data
from gap_core.context import Call, Frame, NodeContext, Run
from gap_core.events import Event
from gap_core.tools import Tool
from gap_trace.recorder.external_log import ExternalLog
from gap_trace.values.content import Content
from gap_trace.values.exact import ExactEncoder, Stored
from gap_trace.values.snapshot import Snapshotter
from gap_trace.writer.visit_state import Visit, visit_at

_STREAM_READ = "stream:"
_NOT_SAMPLED = {"lost": "GAP_TRACE_STREAM_SAMPLE_N left reads of streams out"}


@attrs.frozen
class _PendingCall:
    encoder: ExactEncoder
    arguments: Stored
    visit: Visit | None
    """The visit whose next event holds the same result, if there is one."""


class CallLog(Capture):
    """It stores again only the JSON. The arrays are those that the visit's own events hold."""

    def __init__(self, run: Run, log: ExternalLog, *, keeps_reads: bool) -> None:
        super().__init__(run)
        self._log, self._keeps_reads = log, keeps_reads
        self._described: set[str] = set()
        self._has_state = False
        self._state_bytes: bytes | None = None
        self._state_is_due = False
        self._motions = 0
        """How many calls are moving the connector now."""

    def describe(self, tools: Iterable[Tool]) -> None:
        setup, new = self.run.setup, {tool.name: tool for tool in tools if tool.name not in self._described}
        if new:
            fields = setup.once((CallLog, *new), lambda: header_fields(setup, new, self._log.secrets))
            self._log.add("tools", fields)
            self._described.update(new)

    def follow(self, event: Event) -> None:
        self.cancellations.handle(event)
        self._add_cuts()

    def count(self, ctx: Frame) -> None:
        super().count(ctx)
        self._add_cuts()
        self._log.flush()

    def _add_cuts(self) -> None:
        if self.cancellations.has_news:
            with self.lock:
                cuts = {name: attrs.asdict(cut) for name, cut in self.cancellations.news().items()}
                self._log.add("cuts", cuts, workers=self.run.setup.max_node_workers)

    def end(self, error: BaseException) -> None:
        ending, encoder = self.ending(error), ExactEncoder(self._log.secrets)
        failure = self._log.store(encoder, ending.failure and ending.failure.to_data())
        self._log.add("failure", failure, encoder.contents, interrupted=ending.interrupted)

    def call(self, tool: Tool, call: Call, ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        if not (tool.from_connector and self.run.setup.connector):
            return super().call(tool, call, ctx, arguments)
        if not self._has_state and not self.run.replaying:
            ctx.take_connector()
            with self.lock:
                if not self._has_state:
                    self.add_state(self._snapshot())
        moves = "sim_step" in tool.tags

        def use_connector(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
            with self.lock:
                self._motions += moves
            try:
                return call(ctx, arguments)
            finally:
                with self.lock:
                    self._motions -= moves
                    self._state_is_due = not self.run.replaying
                    if moves and ctx.detached and self._state_is_due:  # No record of this call will follow.
                        self.add_state(self._snapshot())

        return super().call(tool, use_connector, ctx, arguments)

    def _snapshot(self) -> Any:
        self._state_is_due = False
        try:
            return getattr(self.run.setup.connector, "snapshot", lambda: None)()
        except Exception as fault:
            return fault

    def add_state(self, snapshot: Any) -> None:
        encoder = ExactEncoder(self._log.secrets)
        with self.lock:
            if changed := self._changed_state(snapshot, encoder):
                self._log.add("state", changed, encoder.contents, state=True)

    def copy_state(self, stored: Stored, contents: list[Content]) -> None:
        with self.lock:
            self._log.add("state", {"state": stored}, contents, state=True)

    def _changed_state(self, snapshot: Any, encoder: ExactEncoder) -> dict[str, Stored]:
        """Nothing if it is the last one again, as after most calls that only read."""
        before, self._state_bytes, self._has_state = self._state_bytes, _as_bytes(snapshot), True
        if snapshot is None or (before is not None and before == self._state_bytes):
            return {}
        if isinstance(snapshot, Exception):
            return {"state": {"lost": f"its snapshot failed ({self._log.secrets.describe(snapshot)})"}}
        return {"state": self._log.store(encoder, snapshot)}

    def before(self, ctx: Frame, tool: Tool, arguments: dict[str, Any]) -> _PendingCall:
        self.describe([tool])
        encoder, visit, snapshot = ExactEncoder(self._log.secrets), visit_at(ctx), None
        if visit and (request := visit.request) and request[0] == tool.name:
            snapshot, visit.request = request[1], None
        elif not tool.name.startswith(_STREAM_READ):
            visit = None
        try:
            stored = encoder.store(arguments, snapshot or Snapshotter(self._log.secrets).take(arguments))
        except Exception:
            stored = self._summary(encoder, arguments)
        return _PendingCall(encoder, stored, visit)

    def _summary(self, encoder: ExactEncoder, arguments: dict[str, Any]) -> Stored:
        """Arguments need only be compared, so any object will do."""
        try:
            summary = self._log.secrets.redact(summarise(arguments))
        except Exception as fault:
            return {"lost": f"its arguments could not be read ({self._log.secrets.describe(fault)})"}
        return {**self._log.store(encoder, summary), "summarised": True}

    def after(self, ctx: Frame, tool: Tool, call: dict[str, Any]) -> None:
        if Tool.OPTIONAL in tool.tags and call.get("result", "") is None and ctx.replaying:
            return  # That is what an optional call gives if it is not recorded.
        pending: _PendingCall = call["arguments"]
        encoder, values = pending.encoder, {"arguments": pending.arguments}
        if "error" in call:
            values["error"] = self._log.store(encoder, error_data(call["error"], self._log.secrets))
        elif tool.name.startswith(_STREAM_READ) and not self._keeps_reads:
            values["result"] = _NOT_SAMPLED
        elif "result" in call:
            snapshotter = Snapshotter(self._log.secrets)
            values["result"] = self._log.store(encoder, call["result"], snapshotter)
            if pending.visit:
                pending.visit.answered = snapshotter
        moves = "sim_step" in tool.tags
        detail = {
            "tool": tool.name,
            "address": call["at"],
            "status": "ok" if "result" in call else "error" if "error" in call else "cancelled",
            "moves": moves,
            "connector": tool.from_connector,
            "lost": next((each["lost"] for each in values.values() if "lost" in each), None),
        }
        with self.lock:
            # In the middle of another call's motion, the state is none that a run could go on from.
            if self._state_is_due and ((moves and tool.from_connector) or not self._motions):
                values |= self._changed_state(self._snapshot(), encoder)
            detail |= self.place(ctx, tool)
            self._log.add("call", values, encoder.contents, state="state" in values, **detail)


def _as_bytes(snapshot: Any) -> bytes | None:
    """Only to compare two states, which is far quicker than storing one. None unless it is plain data and arrays."""
    try:
        return marshal.dumps(snapshot, 2)  # Later versions also encode which parts are the same object.
    except ValueError:
        return None
