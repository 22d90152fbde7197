"""What a run has recorded and the disk does not hold yet, and the bound on it."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gap_trace.node_data import Job
    from gap_trace.records import Record

MAX_RECORDS = 30_000
MAX_BYTES = 256 * 2**20
STALL_S = 1.0


class Backlog:
    """Records go from the graph's threads to the journal's, and from there to the one that writes node_data."""

    def __init__(self) -> None:
        self.for_journal: deque[Record] = deque()
        self.for_files: deque[Job] = deque()
        self.progress = 0
        """Rises whenever something is written."""
        self.fault: str | None = None
        self.lost = 0
        self._stalled_at: int | None = None
        self.held_bytes = 0
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.for_journal) + len(self.for_files)

    def pass_on(self, job: Job) -> None:
        self.hold(len(job[4] or ""))
        self.for_files.append(job)

    def next_for_files(self) -> Job:
        job = self.for_files.popleft()
        self.hold(-len(job[4] or ""))
        return job

    def hold(self, size: int) -> None:
        """Count bytes that are now held; a negative size lets them go."""
        with self._lock:
            self.held_bytes += size

    def is_full(self) -> bool:
        return len(self) > MAX_RECORDS or self.held_bytes > MAX_BYTES

    def overflows(self) -> bool:
        """Whether there is no room even for records that have no value."""
        return len(self) > 2 * MAX_RECORDS

    def wait_for_room(self) -> bool:
        """Wait while the disk works the backlog off. False if it has stalled: then nobody waits until it moves."""
        seen, seen_at = self.progress, time.monotonic()
        while self.is_full():
            if self.progress == self._stalled_at:
                return False
            time.sleep(0.002)
            if self.progress != seen:
                seen, seen_at = self.progress, time.monotonic()
            elif time.monotonic() - seen_at > STALL_S:
                self._stalled_at = seen
        return True

    def lose(self, why: str, records: int = 1) -> None:
        with self._lock:
            self.fault = self.fault or why
            self.lost += records

    def summary(self) -> str | None:
        """Why the trace is not whole, if it is not."""
        return self.fault and f"{self.fault}. Records lost: {self.lost:,}."
