"""The files that a run has yet to write, the bound on them, and the tally of what was lost."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gap_core.errors import describe
from gap_trace.layout import Event
from gap_trace.values.content import Content
from gap_trace.writer.journal_file import JournalFile

if TYPE_CHECKING:
    from gap_core.context import Run

MAX_JOURNAL_BYTES = 4 * 2**20
MAX_ARRAY_BYTES = 256 * 2**20
BEHIND_BYTES = 8 * 2**20
"""Past this, the writer neither rests nor compresses."""
STALL_S = 10.0
"""A busy disk may pause for some seconds. One that does nothing for this long is given up."""
STALLED = "The disk stalled"


class Backlog:
    """The journal's lines that the writer has not reached, and the arrays of their assets."""

    def __init__(self, journal: JournalFile, run: Run) -> None:
        self._journal, self._run = journal, run
        self._offset = 0
        self._held: dict[int, tuple[Sequence[Content], int]] = {}
        self._tickets = itertools.count(1)
        self._array_bytes = 0
        self._lock = threading.Lock()
        self.wake = threading.Event()
        """Set when the writer should not wait for its next tick."""
        self.progress = 0
        """Rises whenever something is written."""
        self._stalled_at = -1
        """The `progress` at which the disk was last given up."""
        self.fault: str | None = None
        self._lost = 0

    @property
    def is_behind(self) -> bool:
        return self._array_bytes > BEHIND_BYTES

    def _is_full(self) -> bool:
        return self._array_bytes > MAX_ARRAY_BYTES or self._journal.size - self._offset > MAX_JOURNAL_BYTES

    def hold(self, contents: Sequence[Content]) -> int | None:
        """Keep the contents of an event's assets for the writer. The result is the event's `ticket`."""
        if self._stalled_at == self.progress and self._array_bytes > MAX_ARRAY_BYTES:
            self.lose(STALLED, len(contents))
            return None
        size = 0
        for content in contents:
            size += 0 if content.is_counted else sum(array.nbytes for array in content.arrays)
            content.is_counted = True
        with self._lock:
            ticket = next(self._tickets)
            self._held[ticket] = contents, size
            self._array_bytes += size
        if self.is_behind:
            self.wake.set()
        return ticket

    def contents_of(self, event: Event) -> Sequence[Content]:
        return self._held[event["ticket"]][0] if event.get("ticket") else ()

    def release(self, event: Event) -> None:
        if event.get("ticket"):
            with self._lock:
                self._array_bytes -= self._held.pop(event["ticket"])[1]

    def wait_for_room(self) -> None:
        """A run that is being stopped does not wait, and nor does one whose disk has stalled."""
        seen, seen_at = -1, 0.0
        while self._is_full() and self._run.halted_by is None and self._stalled_at != self.progress:
            self.wake.set()
            time.sleep(0.002)
            if self.progress != seen:
                seen, seen_at = self.progress, time.monotonic()
            elif time.monotonic() - seen_at > STALL_S:
                self._stalled_at = seen

    def lines(self) -> Iterator[bytes]:
        """The journal's lines that have not been given out yet."""
        for _, block in self._journal.blocks(self._offset, self._journal.size):
            for line in block.splitlines(keepends=True):
                yield line
                self._offset += len(line)

    def attempt(self, step: Callable[..., object], *arguments: Any) -> None:
        """Do a step of the writing. If it fails, that is reported at the end, and the rest goes on."""
        try:
            step(*arguments)
        except OSError as fault:
            self.lose(f"Cannot write {fault.filename or 'the trace'}: {fault.strerror or fault}")
        except Exception as fault:
            self.lose(f"The trace's writer failed: {describe(fault)}")
        self.progress += 1

    def lose(self, why: str, records: int = 1) -> None:
        with self._lock:
            self.fault = self.fault or why
            self._lost += records

    def summary(self) -> str | None:
        """Why the trace is incomplete, if it is."""
        return self.fault and f"{self.fault}. Records lost: {self._lost:,}."
