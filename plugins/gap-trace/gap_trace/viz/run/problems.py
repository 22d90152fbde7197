"""What went wrong in a run, and where."""

from __future__ import annotations

from typing import NamedTuple

from gap_trace.cause import CANCELLATIONS, Cause, cause_of
from gap_trace.model import is_failed_checkpoint
from gap_trace.reader import Failure, Trace, Visit
from gap_trace.viz.run.notes import attempts_of, is_paused

_SIGNALS = {"KeyboardInterrupt": "SIGINT", "Terminated": "SIGTERM or SIGHUP"}
_PASSED_ON = ("error", "timeout", "caught", "stopped", "killed")


class Verdict(NamedTuple):
    mark: str
    """One of `MARKS` in marks.js."""
    why: str = ""


def signal_of(error: Failure | None) -> str | None:
    """The signal that an error stands for. Nothing went wrong in the code that it interrupted."""
    return _SIGNALS.get(error.type) if error else None


def mark_of(error: Failure) -> str:
    if error.type == "NodeTimeout":
        return "timeout"
    return "stopped" if signal_of(error) else "cancelled" if error.type in CANCELLATIONS else "error"


class Problems:
    def __init__(self, trace: Trace, failure_ends: set[str]) -> None:
        self._trace, self._failure_ends = trace, failure_ends
        self.cause: Cause | None = cause_of(trace) if trace.format_version else None
        self.verdicts = {visit: self._verdict(visit) for visit in trace.visits}
        self.ending = self._ending()
        """The visit that ended the run, unless that succeeded, or ended between two visits."""
        troubled = [v for v, verdict in self.verdicts.items() if verdict.why and verdict.mark != "cancelled"]
        passed_on = {visit.parent for visit in troubled if self.verdicts[visit].mark in _PASSED_ON}
        found = [v for v in troubled if self.verdicts[v].mark == "check" or v.id not in passed_on]
        if self.ending and self.ending not in found:
            found.append(self.ending)
        self.visits = sorted(found, key=lambda visit: (visit.finished_at or float("inf"), visit.detached))
        """Where trouble began, the earliest first. One that only passed an error on, or was cancelled, is left out."""

    def _ending(self) -> Visit | None:
        if self._trace.format_version is None:  # GaP records no outcome, and catches nothing that shows.
            return next((visit for visit, verdict in self.verdicts.items() if verdict.mark == "error"), None)
        visit = self.cause.visit if self.cause else None
        if self.cause and visit and self.cause.kind == "route" and not self.verdicts[visit].why:
            self.verdicts[visit] = Verdict("chose", self.cause.why)
        return visit if visit and self.verdicts[visit].why else None

    def _verdict(self, visit: Visit) -> Verdict:
        trace = self._trace
        if visit.status == "error":
            return _of_error(visit)
        if visit.status == "running" and trace.state == "killed":
            return Verdict(
                "killed", f"It was {'paused' if is_paused(visit) else 'running'} when the process died."
            )
        if visit.status == "running" and trace.state == "running":
            return Verdict("paused" if is_paused(visit) else "running")
        if visit.node in self._failure_ends:
            site = None if visit.parent is None else trace.visit(visit.parent)
            why = f"{'Its workflow' if site else 'The run'} ended here, with the status 'failure'."
            return Verdict("caught" if site and (site.status == "ok" or site.caught) else "error", why)
        if visit.route and not visit.route.met and trace.format_version:
            return Verdict("error", f"No edge matches {visit.route.actual!r}.")
        if failed := [note.data for note in visit.notes if is_failed_checkpoint(note.kind, note.data)]:
            return Verdict("check", " ".join(f"Checkpoint {each.get('name')!r} failed." for each in failed))
        if errors := [attempt.error for attempt in attempts_of(visit) if attempt.error]:
            return Verdict("retried", f"Attempt {len(errors)} failed: {errors[-1]}")
        # GaP leaves a node that looped as `running`, which says nothing of how it ended.
        return Verdict("ok" if visit.status == "ok" else "unknown")


def _of_error(visit: Visit) -> Verdict:
    mark = mark_of(visit.error) if visit.error else "error"
    if mark == "stopped":
        return Verdict(mark, f"It was stopped by {signal_of(visit.error)}.")
    return Verdict(
        "caught" if visit.caught and mark != "cancelled" else mark, str(visit.error or "It failed.")
    )
