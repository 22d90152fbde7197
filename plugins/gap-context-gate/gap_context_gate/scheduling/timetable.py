"""When jobs start and end."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable
from functools import partial

import attrs

from gap_context_gate.job import Job
from gap_context_gate.scheduling.clock import MAX_STEP_S, Alarm, DataClock


@attrs.define
class _Entry:
    alarms: list[Alarm]
    last_time: float = -math.inf
    """Of the job's own source."""
    silent_at_s: float | None = None
    """The elapsed data time by which that source would be a minute past the job's end."""


class Timetable:
    """An early start costs nothing, as each frame is judged by its own time. An early end would lose frames.

    So any stream's time starts a job, but other streams end it only once its own has fallen silent.
    """

    def __init__(self, clock: DataClock, start: Callable[[Job], None], end: Callable[[Job], None]) -> None:
        self._clock, self._start, self._end = clock, start, end
        self._entries: dict[Job, _Entry] = {}
        self._overdue: list[tuple[float, int, Job]] = []
        self._numbers = itertools.count()

    def add(self, job: Job) -> None:
        wanted = (job.start, self._start), (job.end, self._end_if_silent)
        entry = _Entry([Alarm(due, partial(act, job)) for due, act in wanted if math.isfinite(due)])
        self._entries[job] = entry
        for alarm in entry.alarms:
            self._clock.add(alarm)

    def remove(self, job: Job) -> None:
        if entry := self._entries.pop(job, None):
            for alarm in entry.alarms:
                self._clock.discard(alarm)

    def covers(self, job: Job, stream: str, time: float) -> bool:
        """Whether a message is within the job's time. Two of its source's in a row past the end finish it."""
        if stream == job.source and (entry := self._entries.get(job)):
            previous, entry.last_time = entry.last_time, time
            if time < job.end:
                entry.silent_at_s = self._clock.elapsed_s + (job.end - time) + MAX_STEP_S
            elif job.end <= previous < time:
                self._end(job)
        return job.start <= time < job.end

    def act(self) -> None:
        """Start and end the jobs that are due."""
        self._clock.ring()
        while self._overdue and self._overdue[0][0] <= self._clock.elapsed_s:
            self._end_if_silent(heapq.heappop(self._overdue)[2])

    def _end_if_silent(self, job: Job) -> None:
        if not (entry := self._entries.get(job)):
            return
        if entry.silent_at_s is None:
            entry.silent_at_s = self._clock.elapsed_s + MAX_STEP_S
        if entry.silent_at_s <= self._clock.elapsed_s:
            self._end(job)
        else:
            heapq.heappush(self._overdue, (entry.silent_at_s, next(self._numbers), job))
