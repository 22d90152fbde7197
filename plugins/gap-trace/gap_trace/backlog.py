"""What a run has recorded and the disk does not hold yet, and the bound on it."""

from __future__ import annotations

import threading
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gap_trace.records import Job, Record

MAX_RECORDS = 30_000
MAX_BYTES = 256 * 2**20
MAX_UNJOURNALED = 8_000
"""Few enough for the journal to catch up well within half a second."""
STALL_S = 1.0
MAX_SPARES = 16
SPARE_SIZES = range(2**16, 2**23)


class Backlog:
    """Records go from the graph's threads to the journal's, and from there to the one that writes node_data."""

    def __init__(self, spares: deque[Any]) -> None:
        self._spares = spares
        self.for_journal: deque[Record] = deque()
        self.for_files: deque[Job] = deque()
        self.progress = 0
        """Rises whenever something is written."""
        self.fault: str | None = None
        self.lost = 0
        self.wake = threading.Event()
        """Set when the writer should not wait for its next tick."""
        self._stalled = False
        self.held_bytes = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.for_journal) + len(self.for_files)

    def pass_on(self, jobs: list[Job]) -> None:
        self.hold(sum(len(job[3]) for job in jobs if job[3]))
        self.for_files.extend(jobs)
        self.progress += bool(jobs)

    def hold(self, size: int) -> None:
        """Count bytes that are now held; a negative size lets them go."""
        with self._lock:
            self.held_bytes += size

    def spare(self, size: int) -> Any | None:
        """The memory of an earlier array, the latest first: fresh or long unused pages are slow to fill."""
        found, others = None, []
        with suppress(IndexError):
            while found is None:
                if (buffer := self._spares.pop()).nbytes == size:
                    found = buffer
                else:
                    others.append(buffer)
        self._spares.extend(reversed(others))
        return found

    def release(self, job: Job) -> None:
        """Let go of a job's value, whether or not it could be written."""
        self._stalled = False
        if job[3]:
            self.hold(-len(job[3]))
        for asset in job[4]:
            arrays, asset.blob.arrays = asset.blob.arrays, []
            self.hold(-sum(array.nbytes for array in arrays))
            self._spares.extend(array.base for array in arrays if array.nbytes in SPARE_SIZES)

    def is_full(self) -> bool:
        unjournaled = len(self.for_journal)
        return (
            unjournaled > MAX_UNJOURNALED
            or unjournaled + len(self.for_files) > MAX_RECORDS
            or self.held_bytes > MAX_BYTES
        )

    def overflows(self) -> bool:
        """Whether there is no room even for records that have no value."""
        return len(self) > 2 * MAX_RECORDS

    def wait_for_room(self) -> bool:
        """Wait while the disk works the backlog off. False if it has stalled: then nobody waits until it moves."""
        seen, seen_at = self.progress, time.monotonic()
        while self.is_full():
            if self._stalled:
                return False
            self.wake.set()
            time.sleep(0.002)
            if self.progress != seen:
                seen, seen_at = self.progress, time.monotonic()
            elif time.monotonic() - seen_at > STALL_S:
                self._stalled = True
        return True

    def lose(self, why: str, records: int = 1) -> None:
        with self._lock:
            self.fault = self.fault or why
            self.lost += records

    def summary(self) -> str | None:
        """Why the trace is not whole, if it is not."""
        return self.fault and f"{self.fault}. Records lost: {self.lost:,}."
