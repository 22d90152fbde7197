"""The sink: on the graph's threads it only takes copies, and the writer does the rest."""

from __future__ import annotations

import itertools
import time
import traceback
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gap_core import events
from gap_core.context import Frame, NodeContext
from gap_core.errors import BadInput, TaskCancelled
from gap_core.options import number_from_env
from gap_core.plain import Arrays, error_record, to_plain
from gap_trace.backlog import STALLED, Backlog, Spares
from gap_trace.layout import NOT_RECORDED, safe_name
from gap_trace.place import Claim, folder_chooser
from gap_trace.records import Found, Seen, Visit
from gap_trace.sources import Sources
from gap_trace.writer import Writer

if TYPE_CHECKING:
    from gap_core.extensions import Setup
    from gap_core.run import ExecutionResult, Run


class TraceIncomplete(Exception):
    """Something could not be written. The run's `trace_error` says what."""


def prepare(setup: Setup) -> Callable[[Run], Recorder]:
    choose_folder, sources = folder_chooser(setup), Sources(setup)
    sample_every = number_from_env("GAP_TRACE_STREAM_SAMPLE_N", 1)
    if sample_every % 1:
        raise BadInput(f"GAP_TRACE_STREAM_SAMPLE_N is {sample_every}. Set it to a whole number.")
    spares = Spares()

    def open_recorder(run: Run) -> Recorder:
        wanted, backlog = choose_folder(run), Backlog(spares)
        try:
            claim = Claim(wanted, setup.workflow.folder)
            writer = Writer(claim, sources, backlog, run)
        except OSError as fault:
            reason = "a file has that name" if isinstance(fault, FileExistsError) else fault.strerror
            raise BadInput(
                f"Cannot write the trace to {wanted or 'outputs/'}: {reason}. "
                "Choose another folder with --trace-dir (trace_dir), or run with --no-trace (trace=False)."
            ) from fault
        run.result.trace_path = claim.folder
        return Recorder(run, writer, backlog, int(sample_every))

    return open_recorder


class Recorder:
    def __init__(self, run: Run, writer: Writer, backlog: Backlog, sample_every: int) -> None:
        self._run, self._secrets, self._writer, self._backlog = run, run.secrets, writer, backlog
        self._sample_every = sample_every
        self._ids = itertools.count()
        self._calls: dict[events.CallStarted, dict[str, Any]] = {}
        # From a node's output to the inputs of the next in its frame no user's code runs, so no array can change.
        self._just_output: tuple[Frame | None, Seen] = None, {}

    def handle(self, event: events.Event) -> None:
        _HANDLERS[type(event)](self, event)

    def close(self, result: ExecutionResult) -> None:
        outcome = {
            "success": result.success,
            "exit_status": result.exit_status,
            "error": result.error and self._error(result.error),
            "duration_s": result.duration_s,
        }
        self._writer.finish(outcome)
        if fault := self._backlog.summary():
            raise TraceIncomplete(fault)

    def _put(
        self,
        kind: str,
        visit: Visit | None,
        detail: dict[str, Any] | None = None,
        plain: Any = None,
        found: Sequence[Found] | None = None,
    ) -> None:
        backlog = self._backlog
        if backlog.fault and backlog.overflows():
            backlog.lose(STALLED)
        else:
            backlog.for_journal.put((kind, visit, time.time_ns(), detail, plain, found))

    def _copy(self, value: Any, unchanged: Seen) -> tuple[Any, Sequence[Found]]:
        """A value as it is now, and its assets."""
        why = STALLED
        if not self._backlog.is_full() or self._backlog.wait_for_room(self._run):
            arrays: Arrays = {}
            try:
                plain = to_plain(value, self._secrets, arrays)
                return plain, self._copy_assets(plain, arrays, unchanged, self._backlog) if arrays else ()
            except Exception as fault:
                why = f"A value could not be read ({self._secrets.describe(fault)})"
        self._backlog.lose(why)
        return f"{NOT_RECORDED}{why}>", ()

    @cached_property
    def _copy_assets(self) -> Callable[[Any, Arrays, Seen, Backlog], list[Found]]:
        from gap_trace.assets import copy_assets

        return copy_assets

    def _error(self, error: BaseException) -> dict[str, Any]:
        text = self._secrets.scrub("".join(traceback.format_exception(error)))
        return {**error_record(error, self._secrets), "traceback": text}

    def _visit_at(self, frame: Frame | None) -> Visit | None:
        while frame is not None and not isinstance(frame, NodeContext):
            frame = frame.parent
        return frame.state.get(Visit) if frame else None

    def _started(self, event: events.NodeStarted) -> None:
        ctx = event.ctx
        visit = ctx.state[Visit] = Visit(next(self._ids), ctx, self._visit_at(ctx.parent))
        self._put("node_started", visit)

    def _inputs(self, event: events.InputsResolved) -> None:
        ctx, (frame, unchanged) = event.ctx, self._just_output
        self._just_output = None, {}
        visit: Visit = ctx.state[Visit]
        plain, found = self._copy(event.inputs, unchanged if frame is ctx.parent else {})
        visit.inputs = id(event.inputs), plain, found
        self._put("inputs_recorded", visit, None, plain, found)

    def _finished(self, event: events.NodeFinished) -> None:
        ctx, error = event.ctx, event.error
        visit: Visit | None = ctx.state.get(Visit)
        if visit is None:
            return  # Ctrl-C fell inside `_started`.
        visit.inputs = None
        seen: Seen = {}
        if error is None:
            plain, found = self._copy(event.output, seen)
            self._put("output_recorded", visit, None, plain, found)
        # A stream is cancelled as its scope ends, which is how it is meant to stop.
        elif not (isinstance(error, TaskCancelled) and ctx.detached and ctx.run.halted_by is None):
            self._put("error_recorded", visit, self._error(error))
        if not isinstance(ctx.parent, NodeContext):  # Or else a node has run this one, and now goes on.
            self._just_output = ctx.parent, seen
        self._put("node_finished", visit)

    def _call_started(self, event: events.CallStarted) -> None:
        visit = self._visit_at(event.ctx)
        if visit is None:
            return
        if event.own and visit.inputs:
            (inputs_id, plain, found), visit.inputs = visit.inputs, None
            if inputs_id != id(event.request):
                plain, found = self._copy(event.request, {})
            self._put("request_recorded", visit, {"tool": event.tool}, plain, found)
            return
        tool, index = self._secrets.scrub(str(event.tool)), visit.next_call()
        folder = f"calls/{index:03d}_{safe_name(tool.rpartition('.')[2])}"
        call = {"call": index, "tool": tool, "folder": folder, "recovery": event.ctx.in_recovery}
        self._calls[event] = call
        self._put("subcall_started", visit, call, *self._copy(event.request, {}))

    def _call_finished(self, event: events.CallFinished) -> None:
        if self._calls and (call := self._calls.pop(event.call, None)):
            visit = self._visit_at(event.call.ctx)
            if event.error is None:
                self._put("subcall_recorded", visit, call, *self._copy(event.response, {}))
            else:
                self._put("subcall_recorded", visit, {**call, "error": self._error(event.error)})

    def _routed(self, event: events.RouteTaken) -> None:
        route = {
            "node": event.node.id,
            "address": event.address,
            "actual": to_plain(event.value, self._secrets),
            "expected": event.expected,
            "met": event.target is not None,
            "target": event.target,
        }
        self._put("condition_evaluated", None, route)

    def _stream_read(self, event: events.StreamRead) -> None:
        if (
            self._sample_every
            and event.seq % self._sample_every == 0
            and (visit := self._visit_at(event.ctx))
        ):
            folder = f"stream_reads/{event.seq:03d}_{safe_name(event.stream)}"
            read = {
                "read": event.seq,
                "stream": event.stream,
                "sampled_at": event.sampled_at,
                "folder": folder,
            }
            self._put("stream_read", visit, to_plain(read, self._secrets), *self._copy(event.value, {}))

    def _note(self, event: events.Note) -> None:
        note = {"kind": event.kind, "data": to_plain(event.data, self._secrets)}
        self._put("note", self._visit_at(event.ctx), note)


_HANDLERS: dict[type, Callable[[Recorder, Any], None]] = {
    events.NodeStarted: Recorder._started,
    events.InputsResolved: Recorder._inputs,
    events.NodeFinished: Recorder._finished,
    events.CallStarted: Recorder._call_started,
    events.CallFinished: Recorder._call_finished,
    events.RouteTaken: Recorder._routed,
    events.StreamRead: Recorder._stream_read,
    events.Note: Recorder._note,
}
