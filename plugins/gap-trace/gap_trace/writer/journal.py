"""The journal of a run's events and values: all that a killed run is sure to leave, and the writer's queue."""

from __future__ import annotations

import os
import threading
import time
from typing import Any

from gap_core.values.secrets import Secrets
from gap_trace.layout import Event, encode_lines
from gap_trace.writer.backlog import Backlog
from gap_trace.writer.journal_file import JournalFile
from gap_trace.writer.scrubbing import scrub_events
from gap_trace.writer.visit_state import Visit

_NO_SECRETS = Secrets()
_NO_VISIT: Event = {"visit": None}


class Journal:
    """Any thread may add events. They outlive the process once `flush` has returned."""

    def __init__(self, file: JournalFile, secrets: Secrets, backlog: Backlog) -> None:
        self.file, self._backlog = file, backlog
        self.secrets, self._secrets_at_start = secrets, secrets.count
        self._lock = threading.RLock()
        self._unflushed: list[Event] = []
        self._is_open, self._pid = True, os.getpid()

    @property
    def late_secrets(self) -> Secrets:
        """The run's secrets, once it has learnt one since the start. Until then no value needs a second look."""
        return _NO_SECRETS if self.secrets.count == self._secrets_at_start else self.secrets

    def add(self, kind: str, visit: Visit | None, **fields: Any) -> None:
        """Of the `fields`, a `value` must come last."""
        whose = visit.keys if visit else _NO_VISIT
        self._unflushed.append({"event_type": kind, "timestamp": time.time(), **whose, **fields})

    def flush(self) -> None:
        if os.getpid() != self._pid:
            return  # A forked child would write over its parent's lines.
        with self._lock:
            events = self._unflushed[:]
            count = len(events)
            if count and self._is_open:
                try:
                    self.file.append(scrub_events(encode_lines(events), self.late_secrets))
                except OSError as fault:
                    self._backlog.lose(f"Cannot write {self.file.path}: {fault.strerror}", count)
                    for event in events:
                        self._backlog.release(event)
            # Last, so that Ctrl-C loses none of them. Another thread may have added more.
            del self._unflushed[:count]

    def scrub_late_secrets(self) -> bool:
        """Take them out of what has been flushed, and say whether there were any."""
        with self._lock:  # A flush that is under way may not know of the newest.
            size = self.file.size
        return self.file.scrub(self.late_secrets, size)

    def end(self, outcome: dict[str, Any]) -> None:
        """Nothing is written after this."""
        with self._lock:
            self.flush()
            self._is_open = False
            self.add("run_finished", None, status="ok" if outcome["success"] else "error", detail=outcome)
            self.file.append_last(scrub_events(encode_lines(self._unflushed), self.late_secrets))

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            self.file.close()
