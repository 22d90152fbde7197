"""Saying why a job got nothing done."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator

from gap_context_gate.status import JobStatus
from gap_core.errors import PipelineError, describe
from gap_core.findings import listing
from gap_messages import TF

PATIENCE_S = 5.0
"""How long a job on a live source waits for context before a warning says so."""


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, PipelineError) else describe(error)


def still_waiting(statuses: Iterable[JobStatus], seen: Collection[str], warned: set[str]) -> Iterator[str]:
    """A warning for each job that has waited long and is not yet in `warned`."""
    for status in statuses:
        if status.waiting_s > PATIENCE_S and status.job not in warned:
            warned.add(status.job)
            yield f"The job {status.job!r} has waited {status.waiting_s:.0f} s. {_lacks(status, seen)}"


def problems(statuses: Iterable[JobStatus], seen: Collection[str]) -> Iterator[str]:
    """What went wrong for each job, once its source has ended. `seen` names the source's streams."""
    for status in statuses:
        job = f"The job {status.job!r}"
        if status.missing:
            yield f"{job} never left the gate. {_lacks(status, seen)}"
        elif status.failed:
            yield f"{job} failed on {status.failed} of {status.processed} messages."
        elif unreadable := status.drops.get("unreadable"):
            yield f"{job} lost {unreadable} messages to data that could not be decoded. {status.detail}".strip()
        elif status.source not in seen:
            yield f"{job} got nothing on {status.source!r}. {_nearest(status.source, seen)}"
        elif not status.processed:
            why = f"It dropped all {status.dropped}. {status.detail}" if status.dropped else _OUT_OF_TIME
            yield f"{job} processed no message. {why}".strip()


_OUT_OF_TIME = (
    "None came in its time. Check any time skipped, and that `start` and `end` are on the source's own clock."
)


def _lacks(status: JobStatus, seen: Collection[str]) -> str:
    streams = [name for name in status.missing if name not in status.missing_transforms]
    if status.missing_transforms and TF not in seen:
        streams.append(TF)
    return " ".join([status.detail, *dict.fromkeys(_nearest(stream, seen) for stream in streams)])


def _nearest(stream: str, seen: Collection[str]) -> str:
    if stream in seen:
        return f"The source has {stream!r}, but gave no usable value of it in time."
    close = difflib.get_close_matches(stream[:200], sorted(seen), n=3, cutoff=0)
    return (
        f"Nearest to {stream!r} among the streams seen: {listing(close)}." if close else "No stream was seen."
    )
