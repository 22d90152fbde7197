"""Keeping a trace free of the secrets that its run learns on the way, whenever the run may be killed."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from gap_core.secrets import Secrets
from gap_trace.backlog import Backlog
from gap_trace.journal_file import JournalFile
from gap_trace.layout import NODE_DATA
from gap_trace.node_data import replace_file
from gap_trace.scrubbing import scrub_value

_REST = 4
"""After a sweep, the files get this many times as long."""


class Sweeper:
    """What is written from now on is scrubbed with `late`. `sweep` goes over what was written before."""

    def __init__(
        self, journal: JournalFile, secrets: Secrets, backlog: Backlog, copy_sources: Callable[[], None]
    ) -> None:
        self.late = Secrets()
        """The run's secrets, once it has learnt one since the start. Until then no record needs a second look."""
        self._journal, self._secrets, self._backlog = journal, secrets, backlog
        self._copy_sources = copy_sources
        self._noticed, self._swept = secrets.count, -1
        self._rest_until = 0.0

    def notice(self) -> None:
        """Called between the journal's writes, so that none that a sweep misses has a secret that it looks for."""
        if self._noticed != (count := self._secrets.count):
            self.late, self._noticed = self._secrets, count

    def is_due(self, *, is_last: bool = False) -> bool:
        return self._swept != self._noticed and (is_last or time.monotonic() > self._rest_until)

    def sweep(self) -> None:
        """The first one only copies the workflow and its scripts."""
        self._swept, began = self._noticed, time.monotonic()
        self._backlog.attempt(self._copy_sources)
        if self.late.count:
            self._backlog.attempt(self._sweep_records)
            self._rest_until = time.monotonic() + _REST * (time.monotonic() - began)

    def _sweep_records(self) -> None:
        # Unless some of it was lost, the journal has all that the files do, and tells whether they need a look.
        if self._journal.blot(self.late) or self._backlog.fault:
            for file in self._journal.path.parent.glob(f"{NODE_DATA}/**/*.json"):
                self._backlog.attempt(self._sweep_file, file)

    def _sweep_file(self, file: Path) -> None:
        text = file.read_bytes()
        if (hidden := scrub_value(text, self.late)) != text:
            file.unlink()  # First, so that the secret goes even if the disk has no room for what is left.
            replace_file(file, [hidden])
