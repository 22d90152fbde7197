"""The sink. On the graph's threads it copies values and adds to the journal, and the writer does the rest."""

from __future__ import annotations

import os
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_core.context import Call, Frame, NodeContext
from gap_core.errors import BadInput
from gap_core.events import (
    BranchCancelled,
    BranchStarted,
    CallFinished,
    CallStarted,
    ControlStep,
    Event,
    InputsResolved,
    NodeFinished,
    NodeStarted,
    Note,
    RouteTaken,
    Sink,
    StreamRead,
)
from gap_core.options import checked_number
from gap_core.tools import Tool
from gap_core.values.plain import PlainWalker
from gap_trace.layout import NOT_RECORDED, VALUE_FILES, Names, safe_name, way_to
from gap_trace.recorder.external_log import ExternalLog
from gap_trace.recorder.untraced import TraceIncomplete, Untraced
from gap_trace.values.content import Snapshot
from gap_trace.values.snapshot import Snapshotter
from gap_trace.writer.folder import LockedFolder, folder_chooser, parent_trace
from gap_trace.writer.sources import Sources
from gap_trace.writer.thread import Writer
from gap_trace.writer.visit_state import Visit, visit_at

if TYPE_CHECKING:
    from gap_core.context import ExecutionResult, Run
    from gap_core.extensions import Setup
    from gap_trace.recorder.call_log import CallLog
    from gap_trace.recording import Record, Recording

_LAYER_ORDER = 70
"""Outside the replay's layer, so that replayed calls are traced too."""


def prepare(setup: Setup) -> Callable[[Run], Sink]:
    choose_folder, sources, sample_every = folder_chooser(setup), Sources(setup), _stream_sampling()
    budget_bytes = checked_number("trace_budget_gb", setup.options["trace_budget_gb"]) * 1e9

    def open_recorder(run: Run) -> Sink:
        wanted = choose_folder(run)
        try:
            claim = LockedFolder(wanted, setup.workflow.folder)
            writer = Writer(claim, sources, run, budget_bytes)
        except OSError as fault:
            reason = "a file has that name" if isinstance(fault, FileExistsError) else fault.strerror
            if parent_trace(run):  # To refuse a child would fail its parent in mid-task.
                return Untraced(f"Cannot write the trace to {wanted}: {reason}.")
            raise BadInput(
                f"Cannot write the trace to {wanted or 'outputs/'}: {reason}. "
                "Choose another folder with --trace-dir (trace_dir), or run with --no-trace (trace=False)."
            ) from fault
        run.result.trace_path = claim.folder
        recorder = run.state[Recorder] = Recorder(run, writer, sample_every)
        if named := setup.once(_named_external_tools, lambda: _named_external_tools(setup)):
            recorder.calls.describe(named)
        return recorder

    setup.layers.append(_logging_calls, order=_LAYER_ORDER)
    return open_recorder


def keep_state(run: Run, snapshot: Any) -> None:
    """Put a connector's state in a run's trace, if it has one. An exception says why the state is unknown."""
    if recorder := run.state.get(Recorder):
        recorder.calls.add_state(snapshot)


def copy_state(run: Run, recording: Recording, record: Record) -> None:
    """The same for a state in another trace."""
    if recorder := run.state.get(Recorder):
        try:
            recorder.calls.copy_state(*recording.state_to_copy(record))
        except BadInput as lack:
            recorder.calls.add_state(lack)


def _named_external_tools(setup: Setup) -> list[Tool]:
    """A replay validates against these, also if the run never calls them."""
    tools = (setup.tools.find(name) for name, _ in setup.workflow.named_tools())
    return [tool for tool in tools if tool and tool.external]


def _logging_calls(tool: Tool, call: Call) -> Call:
    def logged(ctx: NodeContext, arguments: dict[str, Any]) -> Any:
        recorder: Recorder | None = ctx.run.state.get(Recorder)
        return recorder.calls.call(tool, call, ctx, arguments) if recorder else call(ctx, arguments)

    return logged if tool.external else call


def _stream_sampling() -> int:
    text = os.environ.get("GAP_TRACE_STREAM_SAMPLE_N", "").strip() or "1"
    if not text.isdecimal():
        raise BadInput(f"GAP_TRACE_STREAM_SAMPLE_N is {text!r}. Set it to a whole number of at least 0.")
    return int(text)


class Recorder:
    """The journal is flushed whenever a user's code is about to run, so a crash in that code is pinned on it."""

    def __init__(self, run: Run, writer: Writer, sample_every: int) -> None:
        self._secrets, self._writer, self._sample_every = run.secrets, writer, sample_every
        self._journal, self._backlog, self._visits = writer.journal, writer.backlog, writer.visits
        self._calls: dict[CallStarted, dict[str, Any]] = {}
        self._last_output: tuple[Frame | None, Snapshotter] | None = None
        """The latest output's frame and snapshotter. No user's code runs before the next inputs, which can reuse it."""
        self._run, self._log = run, ExternalLog(writer.journal, writer.backlog)
        self._call_log: CallLog | None = None
        self._has_branches, self._making = False, threading.Lock()
        if run.inputs:
            self._last_output = None, Snapshotter(self._secrets)
            self._log.add_inputs(run, self._last_output[1])

    @property
    def calls(self) -> CallLog:
        """A run that neither forks nor calls the outside loads and pays nothing for it."""
        if self._call_log is None:
            from gap_trace.recorder.call_log import CallLog

            with self._making:
                keeps_reads = self._sample_every == 1
                self._call_log = self._call_log or CallLog(self._run, self._log, keeps_reads=keeps_reads)
        return self._call_log

    def handle(self, event: Event) -> None:
        if handler := _HANDLERS.get(type(event)):
            try:
                handler(self, event)
            except Exception as fault:  # The run drops this sink, and the trace must not pass for whole.
                self._backlog.lose(self._secrets.describe(fault))
                raise

    def close(self, result: ExecutionResult) -> None:
        outcome = {
            "success": result.success,
            "exit_status": result.exit_status,
            "error": result.error and self._error(result.error),
            "duration_s": result.duration_s,
        }
        try:
            if result.error:
                self.calls.end(result.error)
        finally:
            self._writer.finish(outcome)
            self._run.state.pop(Recorder, None)
        if fault := self._backlog.summary():
            raise TraceIncomplete(fault)

    def _flush(self) -> None:
        self._journal.flush()
        self._backlog.wait_for_room()

    def _snapshot(self, value: Any, snapshotter: Snapshotter | None = None) -> Snapshot:
        try:
            return (snapshotter or Snapshotter(self._secrets)).take(value)
        except Exception as fault:
            why = f"A value could not be read ({self._secrets.describe(fault)})"
            self._backlog.lose(why)
            return f"{NOT_RECORDED}{why}>", ()

    def _record(self, kind: str, visit: Visit, detail: dict[str, Any], snapshot: Snapshot) -> None:
        """Add an event that has a value."""
        plain, found = snapshot
        if not found:
            self._journal.add(kind, visit, detail=detail, value=plain)
            return
        names, assets = Names(), []
        for at, content in found:
            # A key may turn out to be a credential, and files are not renamed.
            keys = ("key" if self._secrets.looks_random(key) else key for key in way_to(plain, at))
            stem = names.new("_".join([VALUE_FILES[kind][1], *keys]))
            assets.append({"name": f"{stem}_{content.suffix}", "at": at, "content": content.number})
        ticket = self._backlog.hold([content for _, content in found])
        self._journal.add(kind, visit, ticket=ticket, detail={**detail, "assets": assets}, value=plain)

    def _error(self, error: BaseException) -> dict[str, Any]:
        text = self._secrets.scrub("".join(traceback.format_exception(error)), message=True)
        return {**PlainWalker(self._secrets).convert(error), "traceback": text}

    def _started(self, event: NodeStarted) -> None:
        ctx = event.ctx
        ctx.state[Visit] = self._visits.start(ctx, visit_at(ctx.parent))

    def _inputs(self, event: InputsResolved) -> None:
        ctx, last = event.ctx, self._last_output
        self._last_output = None
        visit: Visit = ctx.state[Visit]
        visit.inputs = self._snapshot(
            event.inputs, last[1] if last and last[0] in (ctx.parent, None) else None
        )
        self._record("inputs_recorded", visit, {}, visit.inputs)
        self._flush()

    def _finished(self, event: NodeFinished) -> None:
        ctx, error = event.ctx, event.error
        visit: Visit | None = ctx.state.get(Visit)
        if visit is None:
            return  # Ctrl-C fell inside `_started`.
        if self._has_branches:
            self.calls.follow(event)
        snapshotter, visit.inputs, visit.request, visit.answered = visit.answered, None, None, None
        if error is None or event.output is not None:
            snapshotter = snapshotter or Snapshotter(self._secrets)
            self._record("output_recorded", visit, {}, self._snapshot(event.output, snapshotter))
            if not isinstance(ctx.parent, NodeContext):  # Or else a node has run this one, and now goes on.
                self._last_output = ctx.parent, snapshotter
        self._visits.finish(visit, None if error is None else self._error(error))
        if self._visits.running:
            self._flush()

    def _call_started(self, event: CallStarted) -> None:
        visit = visit_at(event.ctx)
        if visit is None:
            return
        if event.own and visit.inputs:
            snapshot, visit.inputs = visit.inputs, None
            if event.request.keys() != _keys_of(snapshot):
                snapshot = self._snapshot(event.request)
            self._record("request_recorded", visit, {"tool": event.tool}, snapshot)
            visit.request = event.tool, snapshot
            return
        tool, index = self._secrets.scrub(str(event.tool)), next(visit.call_numbers)
        folder = f"calls/{index:03d}_{safe_name(tool.rpartition('.')[2])}"
        call = {"call": index, "tool": tool, "folder": folder, "recovery": event.ctx.in_recovery}
        self._calls[event] = call
        visit.request = event.tool, self._snapshot(event.request)
        self._record("subcall_started", visit, call, visit.request[1])
        self._flush()

    def _call_finished(self, event: CallFinished) -> None:
        call = self._calls.pop(event.call, None)
        if call is None or (visit := visit_at(event.call.ctx)) is None:
            return
        snapshotter, visit.request, visit.answered = visit.answered, None, None
        if event.error is None:
            self._record("subcall_recorded", visit, call, self._snapshot(event.response, snapshotter))
        else:
            self._journal.add("subcall_recorded", visit, detail={**call, "error": self._error(event.error)})
        self._flush()

    def _branched(self, event: BranchStarted | BranchCancelled) -> None:
        self._has_branches = True
        self.calls.follow(event)

    def _routed(self, event: RouteTaken) -> None:
        route = {
            "address": event.address,
            "actual": PlainWalker(self._secrets).convert(event.value),
            "expected": event.expected,
            "met": event.target is not None,
            "target": event.target,
        }
        self._journal.add("condition_evaluated", None, node_name=event.node.id, detail=route)

    def _stream_read(self, event: StreamRead) -> None:
        is_sampled = self._sample_every and event.seq % self._sample_every == 0
        if is_sampled and (visit := visit_at(event.ctx)):
            read = {
                "read": event.seq,
                "stream": event.stream,
                "sampled_at": event.sampled_at,
                "folder": f"stream_reads/{event.seq:03d}_{safe_name(event.stream)}",
            }
            snapshot, visit.answered = self._snapshot(event.value, visit.answered), None
            self._record("stream_read", visit, PlainWalker(self._secrets).convert(read), snapshot)
            self._flush()

    def _stepped(self, event: ControlStep) -> None:
        self._writer.steps.add(event, visit_at(event.frame))

    def _note(self, event: Note) -> None:
        data, folder = event.data, self._writer.folder
        if event.kind == "child_run" and data.get("trace") and Path(data["trace"]).is_relative_to(folder):
            # A relative path still holds if the trace is moved.
            data = {**data, "trace": Path(data["trace"]).relative_to(folder)}
        note = {"kind": event.kind, "data": PlainWalker(self._secrets).convert(data)}
        visit = visit_at(event.ctx)
        if visit and (snapshot := self._snapshot(data))[1]:  # Its large arrays go into files.
            place = f"notes/{next(visit.note_numbers):03d}_{safe_name(event.kind)}"
            self._record("note_recorded", visit, {**note, "folder": place}, snapshot)
        else:
            self._journal.add("note", visit, detail=note)
        self._flush()


def _keys_of(snapshot: Snapshot) -> object:
    plain, _ = snapshot
    return plain.keys() if type(plain) is dict else None


_HANDLERS: dict[type, Callable[[Recorder, Any], None]] = {
    NodeStarted: Recorder._started,
    InputsResolved: Recorder._inputs,
    NodeFinished: Recorder._finished,
    CallStarted: Recorder._call_started,
    CallFinished: Recorder._call_finished,
    BranchStarted: Recorder._branched,
    BranchCancelled: Recorder._branched,
    RouteTaken: Recorder._routed,
    StreamRead: Recorder._stream_read,
    ControlStep: Recorder._stepped,
    Note: Recorder._note,
}
