"""A trace, as the page asks for it. Times are seconds from the run's start."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import attrs

from gap_trace.reader import Trace, Visit
from gap_trace.viz.contents import Contents
from gap_trace.viz.outline import Box, original, outline_of_trace
from gap_trace.viz.problems import problems_in, verdicts_of
from gap_trace.viz.view import Json, View
from gap_trace.viz.waits import waits_in

_LONGEST_REASON = 300


class RunView(View):
    def __init__(self, trace: Trace) -> None:
        self.trace, self.outline, self.contents = trace, outline_of_trace(trace), Contents(trace)
        failure_ends = {box.id for box in self.boxes if (box.type, box.detail) == ("end", "failure")}
        self._verdicts = verdicts_of(trace, failure_ends)
        self.problems = problems_in(trace, self._verdicts)

    def brief(self) -> Json:
        trace, first = self.trace, self.problems[0] if self.problems else None
        return {
            "name": trace.name,
            "state": self._state(),
            "started_at": trace.started_at,
            "duration_s": self._duration_s(),
            "visit_count": len(trace.visits),
            "problem_count": len(self.problems),
            "first_problem": first and f"{first.node}: {self._verdicts[first].why[:_LONGEST_REASON]}",
        }

    def _duration_s(self) -> float | None:
        """A finished run's last event also waits for the trace to be written, which is no part of the run."""
        trace = self.trace
        if trace.outcome is None:
            return self._since_start(trace.last_event_at) if trace.visits else 0
        ends = (self._since_start(visit.finished_at) or 0 for visit in trace.visits)
        return max([trace.outcome.duration_s, *ends])

    def _state(self) -> str:
        if self.trace.outcome is None:
            return self.trace.state
        return "succeeded" if self.trace.outcome.success else "failed"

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
        }

    @cached_property
    def _rows(self) -> list[Json]:
        waits, rows = waits_in(self.trace), []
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
            "error": visit.error and attrs.asdict(visit.error),
            "notes": [attrs.asdict(note) for note in visit.notes],
            "inputs": inputs,
            "request": None if repeats_inputs else request,
            "output": output,
            "calls": [
                {
                    "tool": call.tool,
                    "start": self._since_start(call.started_at),
                    "end": self._since_start(call.finished_at),
                    "recovery": call.recovery,
                    "error": call.error and attrs.asdict(call.error),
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

    def _script(self, box: Box) -> str | None:
        return self.trace.script(box.id) if box.id in self.trace.nodes else None


def _spelled(value: Any) -> str:
    return (str(value).lower() if isinstance(value, bool) else str(value))[:_LONGEST_REASON]
