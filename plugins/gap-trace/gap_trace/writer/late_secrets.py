"""Taking the secrets that a run learns on the way out of what its trace already holds."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from gap_trace.layout import CHILD_RUNS, NODE_DATA
from gap_trace.writer.backlog import Backlog
from gap_trace.writer.disk import atomic_file
from gap_trace.writer.journal import Journal
from gap_trace.writer.scrubbing import scrub_value

_REST = 4
"""After a sweep, other writing gets this many times as long as the sweep took."""


class LateSecretScrubber:
    def __init__(self, journal: Journal, backlog: Backlog, copy_sources: Callable[[], None]) -> None:
        self._journal, self._backlog, self._copy_sources = journal, backlog, copy_sources
        self._swept_count = 0
        self._rest_until = 0.0

    def is_due(self) -> bool:
        return self._journal.late_secrets.count != self._swept_count and time.monotonic() > self._rest_until

    def sweep(self) -> None:
        """It does nothing unless a secret has been learnt since the last sweep."""
        count, began = self._journal.late_secrets.count, time.monotonic()
        if count != self._swept_count:
            self._swept_count = count
            self._backlog.attempt(self._copy_sources)
            self._backlog.attempt(self._sweep_records)
            self._rest_until = time.monotonic() + _REST * (time.monotonic() - began)

    def _sweep_records(self) -> None:
        # Unless some of it was lost, the journal has all of the run's JSON, and tells whether that needs a look.
        root = self._journal.file.path.parent / NODE_DATA
        in_json = self._journal.scrub_late_secrets() or self._backlog.fault or (root / CHILD_RUNS).exists()
        for file in root.rglob("*"):
            if file.suffix == ".bin" or (in_json and file.suffix in (".json", ".jsonl")):
                self._backlog.attempt(self._sweep_file, file)

    def _sweep_file(self, file: Path) -> None:
        if not file.is_file():
            return  # A node's folder may have any name.
        content, late = file.read_bytes(), self._journal.late_secrets
        hidden = late.redact(content) if file.suffix == ".bin" else scrub_value(content, late)
        if hidden != content:
            file.unlink()  # First, so that the secret goes even if the disk has no room for what is left.
            with atomic_file(file) as replacement:
                replacement.write(hidden)
