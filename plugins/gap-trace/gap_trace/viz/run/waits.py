"""The time that a thread spent waiting for the slowest node of its super-step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gap_trace.reader import Trace, Visit
from gap_trace.viz.views.outline import original


class Wait(NamedTuple):
    until: float
    slowest: Visit


def waits_in(trace: Trace) -> dict[Visit, Wait]:
    """For the last visit that each thread made in a super-step, if another ended later."""

    def ended_at(visit: Visit) -> float:
        return trace.last_event_at if visit.finished_at is None else visit.finished_at

    waits = {}
    for step in _super_steps(trace):
        slowest = max(step, key=ended_at)
        for visit in {visit.thread: visit for visit in step}.values():
            if visit.thread != slowest.thread and ended_at(visit) < ended_at(slowest):
                waits[visit] = Wait(ended_at(slowest), slowest)
    return waits


def _super_steps(trace: Trace) -> Iterator[list[Visit]]:
    """A trace does not number them: one begins when the last has ended and an edge from it is followed."""
    successors: dict[str, set[str]] = {}
    for edge in trace.edges:
        successors.setdefault(edge.source, set()).add(edge.target)
    children: dict[int | None, list[Visit]] = {}
    for visit in trace.visits:
        if not visit.detached:
            children.setdefault(visit.parent, []).append(visit)
    for siblings in children.values():
        step, due, busy_until = list[Visit](), set[str](), 0.0
        for visit in siblings:
            if visit.node in due and visit.started_at >= busy_until:
                yield step
                step, due = [], set()
            step.append(visit)
            busy_until = max(busy_until, visit.finished_at or float("inf"))
            due.add(visit.node)
            for done in visit, *children.get(visit.id, ()):  # A router's copies lead on from it.
                due.update(successors.get(original(trace, done.node), ()))
        yield step
