"""The two threads that write a trace: one keeps the journal fresh however far behind the other is."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_core.errors import describe
from gap_core.secrets import Secrets
from gap_trace.backlog import HURRY_BYTES, STALL_S, STALLED, Backlog
from gap_trace.journal import Journal
from gap_trace.journal_file import JournalFile
from gap_trace.layout import DAG, FORMAT_VERSION, JOURNAL, NODE_DATA
from gap_trace.node_data import NodeData
from gap_trace.place import Claim
from gap_trace.scrubbing import scrub_value
from gap_trace.sources import Sources

if TYPE_CHECKING:
    from gap_core.run import Run

_TICK_S = 0.05
_BUSY_RECORDS = 1000
"""In one tick. A graph that waits for room is not busy."""
_SHOW_LATEST_S = 0.25
_HURRY_S = 0.25
_SWEEP_REST = 4
"""After a sweep for secrets, the files get this many times as long."""


class Writer:
    def __init__(self, claim: Claim, sources: Sources, backlog: Backlog, run: Run) -> None:
        self._claim, self._sources, self._backlog = claim, sources, backlog
        self._pool, self._secrets = run.setup.pool, run.secrets
        self._late = Secrets()
        """The run's secrets, once it has learnt one since the start. Until then no record needs a second look."""
        self._secrets_journaled = self._secrets.count
        """No line that is added to the journal from now on holds any of this many."""
        self._secrets_swept = -1
        self._header: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "in_workflow_folder": claim.in_workflow_folder,
            "name": self._secrets.scrub(sources.workflow.name),
            "started_at": time.time(),
        }
        self._outcome: dict[str, Any] = {}
        self._ending, self._done = threading.Event(), threading.Event()
        self._files = NodeData(f"{claim.folder}/{NODE_DATA}")
        self._files_idle = threading.Event()
        self._files_idle.set()
        self._show_at = time.monotonic() + _SHOW_LATEST_S
        self._hurry = False
        self._hurry_until = self._sweep_at = 0.0
        with ExitStack() as undo:
            undo.callback(claim.release)
            self._journal_file = JournalFile(claim.folder / JOURNAL)
            undo.callback(self._journal_file.close)
            self._held = undo.pop_all()
        self._journal = Journal(self._journal_file, sources, backlog)
        self._pool.start(lambda: self._attempt(self._write_all), self._done.set)

    def finish(self, outcome: dict[str, Any]) -> None:
        """Return once all is on disk, or the disk has done nothing for a long time."""
        self._outcome = outcome
        self._ending.set()
        self._backlog.wake.set()
        seen = self._backlog.progress
        while not self._done.wait(STALL_S):
            if seen == (seen := self._backlog.progress):
                self._backlog.lose(STALLED, len(self._backlog))
                return

    def _attempt(self, step: Callable[..., object], *arguments: Any) -> None:
        try:
            step(*arguments)
        except OSError as fault:
            self._backlog.lose(
                f"Cannot write {fault.filename or self._claim.folder}: {fault.strerror or fault}"
            )
        except Exception as fault:
            self._backlog.lose(f"The trace's writer failed: {describe(fault)}")
        self._backlog.progress += 1
        self._backlog.stalled = False

    def _write_all(self) -> None:
        with self._held:
            self._rest()  # A short run is over before the writer takes any of its time.
            self._header["plugins"] = self._sources.plugin_versions
            self._journal.begin(self._header)
            while not self._ending.is_set():
                # The files would take the interpreter from a busy graph, and the journal has their values.
                busy = (
                    len(self._backlog.for_journal) > _BUSY_RECORDS and self._backlog.held_bytes < HURRY_BYTES
                )
                self._write_journal()
                if self._files_idle.is_set() and (not busy or self._sweep_is_due):
                    self._files_idle.clear()
                    self._pool.start(self._sweep if busy else self._write_files, self._files_idle.set)
                self._rest()
            self._conclude()

    def _rest(self) -> None:
        self._backlog.wake.wait(_TICK_S)
        self._backlog.wake.clear()

    def _write_journal(self) -> None:
        for record in self._backlog.for_journal.take():
            self._journal.add(record)
        if self._secrets_journaled != (count := self._secrets.count):
            self._late = self._files.late_secrets = self._secrets
            self._secrets_journaled = count
        self._journal.flush(self._late)
        # Judged here, where the arrays that were only repeats have been let go.
        if self._backlog.held_bytes > HURRY_BYTES:
            self._hurry_until = time.monotonic() + _HURRY_S
        self._hurry = time.monotonic() < self._hurry_until

    def _write_files(self) -> None:
        backlog = self._backlog
        self._sweep()
        while backlog.for_files:
            for job in backlog.for_files.take():
                self._attempt(self._files.write, job, self._hurry)
                backlog.release(job)
                self._sweep()
        if self._ending.is_set() or time.monotonic() > self._show_at:
            self._attempt(self._files.show_latest_visits)
            self._show_at = time.monotonic() + _SHOW_LATEST_S

    def _sweep(self) -> None:
        """Copy the workflow and its scripts, and take the secrets that are new out of all that is written."""
        if not self._sweep_is_due or (began := time.monotonic()) < self._sweep_at:
            return
        self._secrets_swept = self._secrets_journaled
        if not self._claim.in_workflow_folder:
            self._attempt(self._sources.copy_to, self._claim.folder, self._secrets)
        if self._late.count:
            self._attempt(self._hide_late_secrets)
            self._sweep_at = time.monotonic() + _SWEEP_REST * (time.monotonic() - began)

    @property
    def _sweep_is_due(self) -> bool:
        return self._secrets_swept != self._secrets_journaled

    def _hide_late_secrets(self) -> None:
        # The journal has all that the other files do, so it tells whether they need a look.
        if self._journal_file.blot(self._late) or self._backlog.fault:
            for file in self._claim.folder.glob(f"{NODE_DATA}/**/*.json"):
                self._attempt(self._hide_in, file)

    def _hide_in(self, file: Path) -> None:
        text = file.read_bytes()
        if (hidden := scrub_value(text, self._late)) != text:
            file.unlink()  # First, so that the secret goes even if the disk has no room for what is left.
            self._replace(file, [hidden])

    def _conclude(self) -> None:
        backlog, journal = self._backlog, self._journal
        self._write_journal()
        journal.settle(reached_an_end=self._outcome["exit_status"] is not None)
        journal.flush(self._late)
        self._files_idle.wait()
        self._sweep_at = 0
        self._write_files()
        outcome = {**self._outcome, "trace_error": backlog.summary()}
        self._attempt(journal.end, outcome, self._late)
        dag = journal.dag_parts({**self._header, "outcome": outcome}, self._late)
        self._attempt(self._replace, self._claim.folder / DAG, dag)
        # With files missing, the journal is the only place that has their values.
        if not backlog.fault:
            self._journal_file.path.unlink()

    def _replace(self, file: Path, parts: Iterable[bytes]) -> None:
        unfinished = file.with_name(f"{file.name}.part")
        try:
            with unfinished.open("wb") as written:
                for part in parts:
                    written.write(part)
                    self._backlog.progress += 1
            unfinished.replace(file)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()
            raise
