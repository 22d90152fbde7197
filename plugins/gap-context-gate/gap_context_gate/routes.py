"""Jobs by stream, so that a tick costs nothing for a job that it has nothing for."""

from __future__ import annotations

from collections.abc import Iterable

from gap_context_gate.job import Job


class Routes(dict[str, list[Job]]):
    """Loop over a copy of a stream's list, as a listener may add or stop jobs in the middle of a tick."""

    def add(self, job: Job, streams: Iterable[str]) -> None:
        for stream in streams:
            self.setdefault(stream, []).append(job)

    def remove(self, job: Job, streams: Iterable[str]) -> None:
        for stream in streams:
            if job in (jobs := self.get(stream, [])):
                jobs.remove(job)
                if not jobs:
                    del self[stream]
