"""Where a resumed run goes live, and which of the recorded calls it replays first."""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs

from gap_core.errors import BadInput
from gap_core.findings import suggest
from gap_trace.cause import cause_of, is_cancelled
from gap_trace.reader import Trace, Visit
from gap_trace.recording import Record, Recording


@attrs.frozen
class ResumePoint:
    visit: Visit
    until: float
    """The recorded time that the run goes on from: the visit's start, or else the end of its last motion."""
    calls: list[Record]
    ended: set[str]
    """The visits that are replayed whole."""
    states: list[Record]
    """The connector's state at that time; for a real arm, then those in which failed motions left it."""

    @property
    def midway(self) -> bool:
        return self.until > self.visit.started_at


def resume_point(recording: Recording, address: str | None = None) -> ResumePoint:
    """At the start of the visit with this address, or by default where the run failed."""
    if recording.origin.offline:
        raise BadInput(f"{recording.name} is the trace of a replay. Resume the run that it replayed.")
    if address is not None:
        point = _at(recording, _leading(recording.trace, _named(recording, address)), None)
    else:
        point = _at_failure(recording)
    for call in point.calls:
        if why := recording.lack(call):
            before = _visit_of(recording.trace, call)
            recording.refuse(
                f"{why} It can be resumed no later than --from {before.address}.", "resumed there"
            )
    if recording.origin.simulated and not point.states and any(call.connector for call in point.calls):
        recording.refuse("its simulator takes no snapshots of its state.", "resumed")
    return point


def _named(recording: Recording, address: str) -> Visit:
    """A node's name stands for its latest visit."""
    trace = recording.trace
    if (node := trace.nodes.get(address)) and node.visits:
        return node.visits[-1]
    try:
        return trace.visit(address)
    except KeyError:
        known = [visit.address for visit in trace.visits]
        advice = suggest(address, known, "`gap explain` and `gap viz` show the visits.")
        raise BadInput(f"{recording.name} has no visit {address!r}. {advice}") from None


def _at_failure(recording: Recording) -> ResumePoint:
    trace = recording.trace
    if (cause := cause_of(trace)) is None:
        raise BadInput(
            f"The run of {recording.name} succeeded. To go on from one of its visits, give --from."
        )
    if cause.visit is None:
        raise BadInput(f"The run of {recording.name} ended before its first visit. Run the workflow again.")
    visit = _leading(trace, cause.visit)
    # A result that chose failure must be got afresh, or it would do so again.
    failed_at = None if cause.kind in ("route", "checkpoint") else cause.visit.finished_at or math.inf
    if recording.origin.simulated:
        visit, failed_at = _first_attempt(trace, visit), None
    point = _at(recording, visit, failed_at)
    # A kill loses the last arrays. It is safe to make those calls again, unless a real arm has moved since.
    while trace.state == "killed" and (lacking := next(filter(recording.lack, point.calls), None)):
        moved = any(call.moves and call.ended_at >= lacking.ended_at for call in point.calls)
        if lacking.lost or trace.thinned or (moved and not recording.origin.simulated):
            break
        point = _at(recording, _visit_of(trace, lacking), None)
    return point


def _at(recording: Recording, visit: Visit, failed_at: float | None) -> ResumePoint:
    """With `failed_at`, nothing is done twice that was done by then, as a real arm cannot be put back."""
    trace, until, beside = recording.trace, visit.started_at, set[str]()
    if failed_at is not None:
        motions = (call for call in recording.calls if call.moves and call.status == "ok")
        until = max([until, *(call.ended_at for call in motions if call.ended_at <= failed_at)])
        own = {visit, *_around(trace, visit)}
        beside = {
            other.address
            for other in trace.visits
            if (other.finished_at or math.inf) < failed_at
            and not (other in own or other.detached or is_cancelled(other) or visit in _around(trace, other))
        }
    ended = {each.address for each in trace.visits if (each.finished_at or math.inf) <= until} | beside
    calls = [
        call
        for call in recording.calls
        if call.ended_at <= until or (beside and _visit_of(trace, call, visit).address in beside)
    ]
    return ResumePoint(visit, until, calls, ended, _states_at(recording, until))


def _states_at(recording: Recording, until: float) -> list[Record]:
    states = [record for record in recording.records if record.state]
    # The first is from before the connector's first call, whenever that came.
    found = [record for record in states if record.ended_at <= until][-1:] or states[:1]
    for call in () if recording.origin.simulated else recording.calls:
        if call.moves and call.ended_at > until:
            if call.status == "ok":
                break
            found += [call] if call.state else []
    return found


def _around(trace: Trace, visit: Visit) -> Iterator[Visit]:
    """The visits that it lies in, from the inside out."""
    while visit.parent is not None:
        yield (visit := trace.visit(visit.parent))


def _visit_of(trace: Trace, call: Record, default: Visit | None = None) -> Visit:
    """A call of a child run counts as one of the visit that started that run."""
    address = call.address
    while address:
        try:
            return trace.visit(address)
        except KeyError:
            address = address.rpartition("/")[0]
    return default or trace.visits[0]


def _leading(trace: Trace, visit: Visit) -> Visit:
    """A stream or a monitor only follows the run. For one, this is the visit that was running as it ended."""
    if not visit.detached:
        return visit
    at = (visit.error and visit.finished_at) or visit.started_at
    leading = [each for each in trace.visits if not (each.detached or ".monitors[" in each.node)]
    return next(
        (each for each in reversed(leading) if each.started_at <= at), leading[0] if leading else visit
    )


def _first_attempt(trace: Trace, visit: Visit) -> Visit:
    """Where a retry first met this error. A fix would change that attempt too, and the later ones never come."""
    retried = [each for each in _around(trace, visit) if any(note.kind == "attempt" for note in each.notes)]
    for earlier in trace.nodes[visit.node].visits if retried and visit.error else ():
        is_alike = earlier.error and visit.error and earlier.error.type == visit.error.type
        if is_alike and retried[-1] in _around(trace, earlier):
            return earlier
    return visit
