"""The two threads that write a trace: one keeps the journal fresh however far behind the other is."""

from __future__ import annotations

import threading
import time
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from gap_trace.backlog import HURRY_BYTES, STALL_S, STALLED, Backlog
from gap_trace.journal import Journal
from gap_trace.journal_file import JournalFile
from gap_trace.layout import DAG, FORMAT_VERSION, JOURNAL, NODE_DATA
from gap_trace.node_data import NodeData, replace_file
from gap_trace.place import Claim
from gap_trace.sources import Sources
from gap_trace.sweeper import Sweeper

if TYPE_CHECKING:
    from gap_core.run import Run

_TICK_S = 0.05
_BUSY_RECORDS = 1000
"""In one tick. A graph that waits for room is not busy."""
_SHOW_LATEST_S = 0.25
_HURRY_S = 0.25


class Writer:
    def __init__(self, claim: Claim, sources: Sources, backlog: Backlog, run: Run) -> None:
        self._claim, self._sources, self._backlog = claim, sources, backlog
        self._pool, self._secrets = run.setup.pool, run.secrets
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
        self._hurry, self._hurry_until = False, 0.0
        with ExitStack() as undo:
            undo.callback(claim.release)
            self._journal_file = JournalFile(claim.folder / JOURNAL)
            undo.callback(self._journal_file.close)
            self._held = undo.pop_all()
        self._journal = Journal(self._journal_file, sources, backlog)
        copy_sources = partial(sources.copy_to, claim, self._secrets)
        self._sweeper = Sweeper(self._journal_file, self._secrets, backlog, copy_sources)
        self._pool.start(lambda: backlog.attempt(self._write_all), self._done.set)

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

    def _write_all(self) -> None:
        backlog = self._backlog
        with self._held:
            self._rest()  # A short run is over before the writer takes any of its time.
            self._header["plugins"] = self._sources.plugin_versions
            self._journal.begin(self._header)
            while not self._ending.is_set():
                # The files would take the interpreter from a busy graph, and the journal has their values.
                busy = len(backlog.for_journal) > _BUSY_RECORDS and backlog.held_bytes < HURRY_BYTES
                self._write_journal()
                if self._files_idle.is_set() and (not busy or self._sweeper.is_due()):
                    self._files_idle.clear()
                    self._pool.start(self._sweeper.sweep if busy else self._write_files, self._files_idle.set)
                self._rest()
            self._conclude()

    def _rest(self) -> None:
        self._backlog.wake.wait(_TICK_S)
        self._backlog.wake.clear()

    def _write_journal(self) -> None:
        for record in self._backlog.for_journal.take():
            self._journal.add(record)
        self._sweeper.notice()
        self._journal.flush(self._sweeper.late)
        # Judged here, where the arrays that were only repeats have been let go.
        if self._backlog.held_bytes > HURRY_BYTES:
            self._hurry_until = time.monotonic() + _HURRY_S
        self._hurry = time.monotonic() < self._hurry_until

    def _write_files(self, *, is_last: bool = False) -> None:
        backlog, sweeper = self._backlog, self._sweeper
        if sweeper.is_due(is_last=is_last):
            sweeper.sweep()
        while backlog.for_files:
            for job in backlog.for_files.take():
                backlog.attempt(self._files.write, job, sweeper.late, self._hurry)
                backlog.release(job)
                if sweeper.is_due():
                    sweeper.sweep()
        if is_last or time.monotonic() > self._show_at:
            backlog.attempt(self._files.show_latest_visits)
            self._show_at = time.monotonic() + _SHOW_LATEST_S

    def _conclude(self) -> None:
        backlog, journal = self._backlog, self._journal
        self._write_journal()
        late = self._sweeper.late
        journal.settle(reached_an_end=self._outcome["exit_status"] is not None)
        journal.flush(late)
        self._files_idle.wait()
        self._write_files(is_last=True)
        outcome = {**self._outcome, "trace_error": backlog.summary()}
        backlog.attempt(journal.end, outcome, late)
        dag = journal.dag_parts({**self._header, "outcome": outcome}, late)
        backlog.attempt(replace_file, self._claim.folder / DAG, dag)
        # With files missing, the journal is the only place that has their values.
        if not backlog.fault:
            self._journal_file.path.unlink()
