"""Jobs by stream, so that a message costs nothing for the jobs that do not read it."""

from __future__ import annotations

from collections.abc import Iterable

from gap_context_gate.job import Job


class Routes:
    def __init__(self) -> None:
        self._jobs: dict[str, dict[Job, None]] = {}  # The inner dicts are ordered sets.

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def streams(self) -> frozenset[str]:
        return frozenset(self._jobs)

    def jobs_on(self, stream: str) -> list[Job]:
        """A copy, as a listener may add or stop jobs in the middle of a tick."""
        return list(self._jobs.get(stream, ()))

    def add(self, job: Job, streams: Iterable[str]) -> None:
        for stream in streams:
            self._jobs.setdefault(stream, {})[job] = None

    def remove(self, job: Job, streams: Iterable[str]) -> None:
        for stream in streams:
            if job in (jobs := self._jobs.get(stream, {})):
                del jobs[job]
                if not jobs:
                    del self._jobs[stream]
