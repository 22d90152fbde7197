"""A trace, as the page asks for it. Times are seconds from the run's start."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import attrs

from gap_trace.reader import Failure, Trace, Visit
from gap_trace.viz.run.contents import Contents
from gap_trace.viz.run.failed_inputs import references_of
from gap_trace.viz.run.notes import attempts_of
from gap_trace.viz.run.passes import passes_of
from gap_trace.viz.run.placement import Placement
from gap_trace.viz.run.problems import Problems, mark_of, signal_of
from gap_trace.viz.run.waits import waits_in
from gap_trace.viz.views.base import Json, NodesView
from gap_trace.viz.views.outline import Box, original, outline_of_trace

_LONGEST_REASON = 300


class RunView(NodesView):
    def __init__(self, trace: Trace) -> None:
        self.trace, self.outline, self.contents = trace, outline_of_trace(trace), Contents(trace)
        failure_ends = {box.id for box in self.boxes if (box.type, box.detail) == ("end", "failure")}
        found = Problems(trace, failure_ends)
        self._verdicts, self._cause = found.verdicts, found.cause
        self.problems, self.ending = found.visits, found.ending
        self._error = trace.outcome.error if trace.outcome else None

    def brief(self) -> Json:
        trace = self.trace
        return {
            "name": trace.name,
            "state": self._state(),
            "signal": signal_of(self._error),
            "is_paused": any(verdict.mark == "paused" for verdict in self._verdicts.values()),
            "started_at": trace.started_at,
            "duration_s": self._duration_s(),
            "visit_count": len(trace.visits),
            "problem_count": len(self.problems),
            "ending": self._why_it_ended(),
            "first_problem": self._told(self.problems[0]) if self.problems else None,
        }

    def _told(self, visit: Visit) -> str:
        return f"{visit.node}: {self._verdicts[visit].why[:_LONGEST_REASON]}"

    def _why_it_ended(self) -> str | None:
        """A run can fail, or die, between two nodes."""
        if self.ending:
            return self._told(self.ending)
        if signal := signal_of(self._error):
            return f"It was stopped by {signal}."
        if self.trace.state == "killed":
            return "The process died between two nodes."
        return str(self._error)[:_LONGEST_REASON] if self._error else None

    def _duration_s(self) -> float | None:
        """A finished run's last event also waits for the trace to be written, which is no part of the run."""
        trace = self.trace
        if trace.outcome is None:
            return self._since_start(trace.last_event_at) if trace.visits else 0
        ends = (self._since_start(visit.finished_at) or 0 for visit in trace.visits)
        return max([trace.outcome.duration_s, *ends])

    def _state(self) -> str:
        outcome = self.trace.outcome
        if outcome is None:
            return self.trace.state
        if self._cause and self._cause.kind == "stopped":
            return "stopped"
        return "succeeded" if outcome.success else "failed"

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self.trace, self.outline)

    def summary(self) -> Json:
        trace = self.trace
        return {
            **self.brief(),
            "outcome": trace.outcome and attrs.asdict(trace.outcome),
            "thinned_assets": len(trace.thinned),
            "plugins": trace.plugins,
            "scripts_are_live": trace.in_workflow_folder,
            "notes": [attrs.asdict(note) for note in trace.notes],
            "scopes": self._scopes(),
            "visits": self._rows,
            "problems": [visit.id for visit in self.problems],
            "ended_by": self.ending and self.ending.id,
            "way_on": [visit.id for visit in self._cause.then] if self._cause else [],
        }

    @cached_property
    def _rows(self) -> list[Json]:
        waits, passes, rows = waits_in(self.trace), passes_of(self._placement), []
        for visit, verdict in self._verdicts.items():
            row: Json = {
                "id": visit.id,
                "node": visit.node,
                "box": original(self.trace, visit.node),
                "address": visit.address,
                "parent": visit.parent,
                "thread": visit.thread,
                "start": self._since_start(visit.started_at),
                "end": self._since_start(visit.finished_at),
                "mark": verdict.mark,
            }
            if verdict.why:
                row["why"] = verdict.why[:_LONGEST_REASON]
            if site := self._placement.site(visit):
                row["site"] = site.id
            if visit in passes:
                row["pass"] = passes[visit]
            if attempt := self._placement.attempt(visit, self._placement.parent(visit)):
                row["attempt"] = attempt
            if len(attempts := attempts_of(visit)) > 1:
                row["attempts"] = len(attempts)
            if visit.detached:
                row["detached"] = True
            if visit.route:
                row |= {"route": _spelled(visit.route.actual), "target": visit.route.target}
            if wait := waits.get(visit):
                row |= {"waited_until": self._since_start(wait.until), "waited_for": wait.slowest.id}
            rows.append(row)
        return rows

    def _since_start(self, at: float | None) -> float | None:
        return None if at is None else round(at - self.trace.started_at, 6)

    def visit(self, visit: Visit) -> Json:
        """The values of its calls and reads are asked for one by one."""
        details = self.trace.details(visit, values=False)
        inputs, request, output = (
            self.contents.shown(visit, name) for name in ("inputs", "request", "output")
        )
        repeats_inputs = inputs and request and inputs["data"] == request["data"]
        return {
            "error": _shown(visit.error),
            "notes": [attrs.asdict(note) for note in visit.notes],
            "inputs": inputs,
            "unread": self._unread(visit) if visit.error and not inputs else None,
            "request": None if repeats_inputs else request,
            "output": output,
            "calls": [
                {
                    "tool": call.tool,
                    "start": self._since_start(call.started_at),
                    "end": self._since_start(call.finished_at),
                    "recovery": call.recovery,
                    "error": _shown(call.error),
                }
                for call in details.calls
            ],
            "reads": [
                {
                    "stream": read.stream,
                    "at": self._since_start(read.read_at),
                    "age_s": read.read_at and read.sampled_at and round(read.read_at - read.sampled_at, 6),
                }
                for read in details.stream_reads
            ],
            "seen": self.contents.last_seen(visit),
        }

    def _unread(self, visit: Visit) -> Json | None:
        """Its inputs as they were written, and what their references lead to."""
        node = self._written(self._placement.box(visit))
        written = node.get("inputs") if isinstance(node, dict) else None
        if not written:
            return None
        return {
            "written": written,
            "references": references_of(visit, written, self._placement, self.contents),
        }

    def _script(self, box: Box) -> str | None:
        return self.trace.script(box.id) if box.id in self.trace.nodes else None


def _shown(error: Failure | None) -> Json | None:
    return {**attrs.asdict(error), "mark": mark_of(error), "signal": signal_of(error)} if error else None


def _spelled(value: Any) -> str:
    return (str(value).lower() if isinstance(value, bool) else str(value))[:_LONGEST_REASON]
