"""The messages that tell what the workflow was doing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from operator import itemgetter

from gap_export import ros
from gap_export.clock import Clock
from gap_trace.reader import Trace, Visit

_LONGEST_NOTE = 1000

_Line = tuple[float, int, str, str]
"""A wall time, a level, who speaks, and the text."""


def visit_messages(traces: Sequence[Trace], clock: Clock) -> Iterator[ros.Message]:
    lines = sorted((line for trace in traces for line in _lines_of(trace)), key=itemgetter(0))
    starts = {(v.started_at, v.node) for trace in traces for v in trace.visits if not v.detached}
    for wall_time, level, name, text in lines:
        at_ns = clock.at_ns(wall_time)
        yield ros.log("/visits", at_ns, level, name, text)
        if (wall_time, name) in starts:
            yield ros.string("/node", at_ns, name)


def _lines_of(trace: Trace) -> Iterator[_Line]:
    yield trace.started_at, ros.INFO, trace.name, "The run began."
    for visit in trace.visits:
        yield from _lines_of_visit(visit)
    if outcome := trace.outcome:
        if outcome.success:
            yield trace.last_event_at, ros.INFO, trace.name, "The run succeeded."
        else:
            yield trace.last_event_at, ros.ERROR, trace.name, f"The run failed. {outcome.error or ''}".strip()


def _lines_of_visit(visit: Visit) -> Iterator[_Line]:
    yield visit.started_at, ros.INFO, visit.node, f"{visit.address} began"
    for note in visit.notes:
        data = json.dumps(note.data, ensure_ascii=False)[:_LONGEST_NOTE]
        yield note.at, ros.INFO, visit.node, f"{note.kind}: {data}"
    if visit.finished_at is None:
        return
    if visit.error:
        level = ros.WARN if visit.caught or visit.error.type == "TaskCancelled" else ros.ERROR
        yield visit.finished_at, level, visit.node, f"{visit.address} failed: {visit.error}"
    else:
        route = f": {visit.route.actual} -> {visit.route.target}" if visit.route else ""
        yield visit.finished_at, ros.INFO, visit.node, f"{visit.address} finished{route}"
