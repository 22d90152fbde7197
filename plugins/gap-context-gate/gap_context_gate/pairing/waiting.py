"""Holding a frame briefly for context that was measured before it, but arrives after it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import attrs

from gap_context_gate.cache import ContextStore
from gap_context_gate.job import Job
from gap_context_gate.pairing.context import MAX_LAG_S, awaits_transform, lagging_context
from gap_messages.message import Message
from gap_messages.transforms import TransformTree

MAX_FRAMES = 1000
"""For one job. It matters only where data time stands still."""


@attrs.define(eq=False)
class _Entry:
    job: Job
    frame: Message
    deadline: float
    waiting: bool = True


class WaitingFrames:
    """Passes each job's frames to `release` in order, as their context catches up or their time runs out."""

    def __init__(
        self, store: ContextStore, tree: TransformTree, release: Callable[[Job, Message], None]
    ) -> None:
        self._store = store
        self._tree = tree
        self._release = release
        self._by_job: dict[Job, deque[_Entry]] = {}
        self._by_deadline: deque[_Entry] = deque()

    def __bool__(self) -> bool:
        return bool(self._by_job)

    def add(self, job: Job, frame: Message, now: float) -> None:
        if job not in self._by_job and not self._must_wait(job, frame):
            self._release(job, frame)
            return
        entry = _Entry(job, frame, now + MAX_LAG_S)
        self._by_deadline.append(entry)
        self._by_job.setdefault(job, deque()).append(entry)
        if len(self._by_job[job]) > MAX_FRAMES:
            self._release_first(job)

    def retry(self, job: Job) -> None:
        """Release the frames that have nothing more to wait for."""
        while job in self._by_job and not self._must_wait(job, self._by_job[job][0].frame):
            self._release_first(job)

    def expire(self, now: float = math.inf, *, note_quiet: bool = False) -> None:
        """Release the frames whose time is up.

        With `note_quiet`, later frames do not wait for the same streams until those send again. That keeps a
        calibration that is sent only once from delaying every frame of a live job.
        """
        entries = self._by_deadline
        while entries and (not entries[0].waiting or entries[0].deadline < now):
            entry = entries.popleft()
            if not entry.waiting:
                continue
            if note_quiet:
                for binding, latest in lagging_context(entry.frame, entry.job, self._store):
                    if binding.max_age_s is None:
                        entry.job.quiet_since[binding.stream] = latest
            self._release_first(entry.job)
            self.retry(entry.job)

    def flush(self, job: Job) -> None:
        while job in self._by_job:
            self._release_first(job)

    def discard(self, job: Job) -> int:
        """Forget a job's frames, and return how many there were."""
        entries = self._by_job.pop(job, deque())
        for entry in entries:
            entry.waiting = False
        return len(entries)

    def _must_wait(self, job: Job, frame: Message) -> bool:
        if job.transforms and awaits_transform(frame, job, self._tree):
            return True
        lagging = lagging_context(frame, job, self._store)
        return any(latest is not job.quiet_since.get(binding.stream) for binding, latest in lagging)

    def _release_first(self, job: Job) -> None:
        # Removed first, as a listener may stop the job while its frame is released.
        entry = self._by_job[job].popleft()
        entry.waiting = False
        if not self._by_job[job]:
            del self._by_job[job]
        self._release(job, entry.frame)
