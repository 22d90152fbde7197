"""What the notes of retries and breakpoints say about a visit."""

from __future__ import annotations

from typing import NamedTuple

from gap_trace.reader import Note, Visit


class Attempt(NamedTuple):
    ended_at: float
    error: str | None


def _of_kind(visit: Visit, kind: str) -> list[Note]:
    return [note for note in visit.notes if note.kind == kind and isinstance(note.data, dict)]


def attempts_of(visit: Visit) -> list[Attempt]:
    """Those that have ended."""
    notes = _of_kind(visit, "attempt")
    return [Attempt(note.at, str(error) if (error := note.data.get("error")) else None) for note in notes]


def is_paused(visit: Visit) -> bool:
    """Whether it paused at a breakpoint, and never went on."""
    return any(note.data.get("paused") for note in _of_kind(visit, "pause")[-1:])
