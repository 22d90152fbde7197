"""What a run has recorded and the disk does not hold yet, and the bound on it."""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from gap_core.errors import describe
from gap_trace.records import JOB_FIELDS, RECORD_FIELDS, Blob, Job, Record

if TYPE_CHECKING:
    from gap_core.run import Run

MAX_RECORDS = 30_000
MAX_BYTES = 256 * 2**20
MAX_UNJOURNALED = 8_000
"""Few enough for the journal to catch up well within half a second."""
HURRY_BYTES = 8 * 2**20
"""Past this, the writer neither rests nor compresses."""
STALL_S = 10.0
"""A busy disk may pause for some seconds. One that does nothing for this long is given up."""
STALLED = "The disk stalled"

_Entry = TypeVar("_Entry", bound=tuple[Any, ...])
_MAX_SPARES = 16
_SPARE_SIZES = range(2**16, 2**23)


class Queue(Generic[_Entry]):
    """Tuples of one length, kept as their bare fields: the garbage collector would walk each that waits."""

    def __init__(self, width: int) -> None:
        self._width, self.fields = width, deque[Any]()
        self.put: Callable[[_Entry], None] = self.fields.extend

    def __len__(self) -> int:
        return len(self.fields) // self._width

    def take(self) -> Iterator[_Entry]:
        """Those that are there now. Each stays until it is reached."""
        fields = map(deque.popleft, itertools.repeat(self.fields, len(self.fields)))
        entries: Iterator[Any] = zip(*[fields] * self._width, strict=False)
        return entries


class Spares:
    """Copies that have been written, to be filled again: fresh pages take several times as long."""

    def __init__(self) -> None:
        self._arrays: deque[Any] = deque(maxlen=_MAX_SPARES)
        self._lock = threading.Lock()

    def give(self, array: Any) -> None:
        if array.nbytes in _SPARE_SIZES:
            with self._lock:
                self._arrays.appendleft(array)

    def take(self, like: Any) -> Any:
        with self._lock:
            for index, array in enumerate(self._arrays):
                if array.shape == like.shape and array.dtype == like.dtype:
                    del self._arrays[index]
                    return array
        import numpy as np

        return np.empty(like.shape, like.dtype)


class Backlog:
    """Records go from the graph's threads to the journal's, and from there to the one that writes node_data."""

    def __init__(self, spares: Spares) -> None:
        self._spares = spares
        self.for_journal: Queue[Record] = Queue(RECORD_FIELDS)
        self.for_files: Queue[Job] = Queue(JOB_FIELDS)
        self.held_bytes = 0
        self.progress = 0
        """Rises whenever something is written."""
        self._stalled = False
        self.fault: str | None = None
        self.wake = threading.Event()
        """Set when the writer should not wait for its next tick."""
        self._lost = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.for_journal) + len(self.for_files)

    def _hold(self, size: int) -> None:
        """Count bytes that are now held; a negative size lets them go."""
        with self._lock:
            self.held_bytes += size

    def hold_copy(self, array: Any) -> Any:
        copy = self._spares.take(array)
        self._hold(copy.nbytes)
        copy[...] = array
        if self.held_bytes > HURRY_BYTES:
            self.wake.set()
        return copy

    def pass_on(self, jobs: Queue[Job], text_bytes: int) -> None:
        """Empty `jobs` into the queue for the files."""
        self._hold(text_bytes)
        self.progress += bool(jobs)
        self.for_files.fields.extend(jobs.fields)
        jobs.fields.clear()

    def release(self, job: Job) -> None:
        """Let go of a job's value, whether or not it could be written."""
        _, _, _, text, assets = job
        if text:
            self._hold(-len(text))
        for asset in assets:
            self.let_go(asset.blob)

    def let_go(self, blob: Blob) -> None:
        arrays, blob.arrays = blob.arrays, []
        for array in arrays:
            self._hold(-array.nbytes)
            self._spares.give(array)

    def is_full(self) -> bool:
        # Quicker than `len`, and asked very often.
        unjournaled = len(self.for_journal.fields) // RECORD_FIELDS
        return (
            unjournaled > MAX_UNJOURNALED
            or unjournaled + len(self.for_files.fields) // JOB_FIELDS > MAX_RECORDS
            or self.held_bytes > MAX_BYTES
        )

    def overflows(self) -> bool:
        """Whether there is no room even for records that have no value."""
        return len(self) > 2 * MAX_RECORDS

    def wait_for_room(self, run: Run) -> bool:
        """Wait while the disk works the backlog off. False if it has stalled: then nobody waits until it moves."""
        seen, seen_at = self.progress, time.monotonic()
        while self.is_full():
            if self._stalled:
                return False
            if run.halted_by is not None:
                break  # A stop waits for no disk, and adds little more.
            self.wake.set()
            time.sleep(0.002)
            if self.progress != seen:
                seen, seen_at = self.progress, time.monotonic()
            elif time.monotonic() - seen_at > STALL_S:
                self._stalled = True
        return True

    def attempt(self, step: Callable[..., object], *arguments: Any) -> None:
        """Do a step of the writing. If it fails, that is reported at the end, and the rest goes on."""
        try:
            step(*arguments)
        except OSError as fault:
            self.lose(f"Cannot write {fault.filename or 'the trace'}: {fault.strerror or fault}")
        except Exception as fault:
            self.lose(f"The trace's writer failed: {describe(fault)}")
        self.progress += 1
        self._stalled = False

    def lose(self, why: str, records: int = 1) -> None:
        with self._lock:
            self.fault = self.fault or why
            self._lost += records

    def summary(self) -> str | None:
        """Why the trace is not whole, if it is not."""
        return self.fault and f"{self.fault}. Records lost: {self._lost:,}."
