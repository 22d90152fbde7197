"""What ended a run that did not succeed. A problem that the run recovered from is no cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import attrs

from gap_trace.model import Visit, is_failed_checkpoint
from gap_trace.reader import Trace

__all__ = ["Cause", "cause_of"]

CANCELLATIONS = ("TaskCancelled", "Abandoned")
_STOPS = (*CANCELLATIONS, "KeyboardInterrupt", "Terminated")

Kind = Literal["error", "route", "checkpoint", "stopped", "killed"]


@attrs.frozen
class Cause:
    kind: Kind
    """`route`: nothing raised, but a result chose a way to failure. `stopped`: by Ctrl-C, a signal or a caller."""
    visit: Visit | None
    """Where it began. None if no visit had."""
    why: str
    then: tuple[Visit, ...] = ()
    """The visits whose routes led from there to a failure end, and that end."""


def cause_of(trace: Trace) -> Cause | None:
    """None for a run that succeeded, or is still running."""
    if trace.state == "running" or (trace.outcome and trace.outcome.success):
        return None
    return _Search(trace).cause()


def is_cancelled(visit: Visit) -> bool:
    return visit.error is not None and visit.error.type in CANCELLATIONS


class _Search:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._children: dict[int | None, list[Visit]] = defaultdict(list)
        for visit in trace.visits:
            self._children[visit.parent].append(visit)
        self._sources: dict[str, list[str]] = defaultdict(list)
        for edge in trace.edges:
            self._sources[edge.target].append(edge.source)

    def cause(self) -> Cause:
        outcome, top = self._trace.outcome, self._children[None]
        error = outcome and outcome.error
        if found := self._in_scope(top):
            return found
        if outcome is None:
            running = (visit for visit in self._trace.visits if visit.status == "running")
            return Cause("killed", self._latest(running), "The process died.")
        if error and error.type == "VerificationFailed" and (visit := self._checked(error.message)):
            return Cause("checkpoint", visit, error.message)
        cut_short = self._latest(v for v in self._trace.visits if v.status == "error" and not v.caught)
        if error and error.type in _STOPS:
            return Cause(
                "stopped", cut_short, "It was stopped." if error.type == error.message else str(error)
            )
        return Cause("error", cut_short, str(error or "It failed."))

    def _latest(self, visits: Iterator[Visit]) -> Visit | None:
        """The last of these to begin, or else of all. A background task follows the run, and does not lead it."""
        leading = [visit for visit in visits if not visit.detached]
        leading = leading or [visit for visit in self._trace.visits if not visit.detached]
        return leading[-1] if leading else None

    def _checked(self, message: str) -> Visit | None:
        for visit in reversed(self._trace.visits):
            failed = (note.data for note in visit.notes if is_failed_checkpoint(note.kind, note.data))
            if any(f"{each.get('name')!r} of {each.get('subgraph')!r}" in message for each in failed):
                return visit
        return None

    def _inside(self, visit: Visit) -> list[Visit]:
        """Its children, of the last attempt alone if it made several."""
        ended_at = [note.at for note in visit.notes if note.kind == "attempt"]
        since = ended_at[-2] if len(ended_at) > 1 else 0
        return [child for child in self._children[visit.id] if child.started_at >= since]

    def _in_scope(self, visits: list[Visit]) -> Cause | None:
        """What made one pass through a scope fail, if anything in it did."""
        if end := next((visit for visit in visits if self._end_status(visit.node) == "failure"), None):
            return self._way_to(end, visits)
        if failed := [v for v in visits if v.error and v.error.type not in _STOPS]:
            first = min(failed, key=lambda visit: visit.finished_at or visit.started_at)
            return self._in_scope(self._inside(first)) or Cause("error", first, str(first.error))
        for visit in visits if self._trace.format_version else ():
            if visit.route and not visit.route.met:
                return Cause("error", visit, f"No edge matches {visit.route.actual!r}.")
        return None

    def _way_to(self, end: Visit, visits: list[Visit]) -> Cause:
        """The choice after which no success end could be reached."""
        can_succeed = self._reaching_success()
        scope = end.node[: end.node.rfind(".") + 1]  # A route names its target within its own scope.
        failing = [
            v for v in visits if v.route and v.route.target and scope + v.route.target not in can_succeed
        ]
        choices = [visit for visit in failing if visit.node in can_succeed] or failing
        if not choices:
            return Cause("route", end, "The run came here, whose status is 'failure'.")
        cause = self._behind(choices[-1])
        return attrs.evolve(cause, then=(*cause.then, end))

    def _behind(self, visit: Visit) -> Cause:
        """What gave a visit the result that it had. For one that holds a scope, that lies inside."""
        inside = [child for child in self._inside(visit) if not child.detached or child.error]
        cause = self._in_scope(inside)
        if cause is None and self._trace.nodes[visit.node].type in ("subgraph", "workflow") and inside:
            working = [each for each in inside if self._trace.nodes[each.node].type not in ("noop", "end")]
            routed = [each for each in working if each.route and working[-1] is not inside[-1]]
            cause = self._behind((routed or working)[-1]) if working else None
        if cause:
            return attrs.evolve(cause, then=(*cause.then, visit))
        if visit.route is None:
            return Cause("route", visit, "Its result chose an exit that leads to failure.")
        return Cause(
            "route", visit, f"It gave {visit.route.actual!r}, which leads to {visit.route.target!r}."
        )

    def _end_status(self, name: str) -> str | None:
        node = self._trace.nodes[name]
        if node.end_status or node.type != "end":
            return node.end_status
        nodes = (self._trace.workflow or {}).get("nodes")  # An older trace has it only there.
        written = nodes.get(name) if isinstance(nodes, dict) else None
        return written.get("status") if isinstance(written, dict) else None

    def _reaching_success(self) -> set[str]:
        names = [name for name in self._trace.nodes if self._end_status(name) == "success"]
        found = set(names)
        for name in names:  # It grows as it is read.
            names += (new := set(self._sources[name]) - found)
            found |= new
        return found
