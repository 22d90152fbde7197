"""What went wrong in a run, and where."""

from __future__ import annotations

from typing import NamedTuple

from gap_trace.model import is_failed_checkpoint
from gap_trace.reader import Failure, Trace, Visit

_CANCELLED = ("TaskCancelled", "Abandoned")
_SIGNALS = {"KeyboardInterrupt": "SIGINT", "Terminated": "SIGTERM or SIGHUP"}


class Verdict(NamedTuple):
    mark: str
    """`ok`, `running`, `error`, `caught`, `check` (a checkpoint failed), `cancelled`, `stopped` or `killed`."""
    why: str = ""


def signal_of(error: Failure | None) -> str | None:
    """The signal that an error stands for. Nothing went wrong in the code that it interrupted."""
    return _SIGNALS.get(error.type) if error else None


def mark_of(error: Failure) -> str:
    return "stopped" if signal_of(error) else "cancelled" if error.type in _CANCELLED else "error"


def ending_of(trace: Trace, verdicts: dict[Visit, Verdict], problems: list[Visit]) -> Visit | None:
    if trace.state == "running" or (trace.outcome and trace.outcome.success):
        return None
    fatal = [visit for visit in problems if verdicts[visit].mark not in ("caught", "check")]
    return next(iter(fatal), None)


def verdicts_of(trace: Trace, failure_ends: set[str]) -> dict[Visit, Verdict]:
    return {visit: _verdict(trace, visit, failure_ends) for visit in trace.visits}


def problems_in(trace: Trace, verdicts: dict[Visit, Verdict]) -> list[Visit]:
    """The visits where trouble began, the earliest first. One that only passed an error on is left out."""
    troubled = [visit for visit, verdict in verdicts.items() if verdict.why]
    passed_on = {v.parent for v in troubled if verdicts[v].mark in ("error", "caught", "stopped", "killed")}
    found = [v for v in troubled if verdicts[v].mark == "check" or v.id not in passed_on]
    # A node that was cancelled is a bystander, unless nothing else explains the failure.
    causes = [visit for visit in found if verdicts[visit].mark != "cancelled"]
    if not causes and trace.outcome and not trace.outcome.success:
        parents = {visit.parent for visit in found}
        causes = [visit for visit in found if visit.id not in parents]
    return sorted(causes, key=lambda visit: (visit.finished_at or float("inf"), visit.detached))


def _verdict(trace: Trace, visit: Visit, failure_ends: set[str]) -> Verdict:
    if visit.status == "error":
        mark = mark_of(visit.error) if visit.error else "error"
        if mark == "stopped":
            return Verdict(mark, f"It was stopped by {signal_of(visit.error)}.")
        return Verdict(
            "caught" if visit.caught and mark == "error" else mark, str(visit.error or "It failed.")
        )
    if visit.status == "running" and trace.state == "killed":
        return Verdict("killed", "It was running when the process died.")
    if visit.status == "running" and trace.state == "running":
        return Verdict("running")
    if visit.node in failure_ends:
        return Verdict("error", "The run ended here, with the status 'failure'.")
    if visit.route and not visit.route.met and trace.format_version:
        return Verdict("error", f"No edge matches {visit.route.actual!r}.")
    if failed := [note.data for note in visit.notes if is_failed_checkpoint(note.kind, note.data)]:
        return Verdict("check", " ".join(f"Checkpoint {each.get('name')!r} failed." for each in failed))
    # GaP leaves a node that looped as `running`, which says nothing of how it ended.
    return Verdict("ok" if visit.status == "ok" else "unknown")
