"""The two threads that write a trace: one keeps the journal fresh however far behind the other is."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_core.errors import describe
from gap_trace.backlog import Backlog
from gap_trace.journal import Journal
from gap_trace.layout import DAG, FORMAT_VERSION, NODE_DATA
from gap_trace.node_data import NodeData
from gap_trace.place import Claim
from gap_trace.scrubbing import reveals, scrub_event, scrub_json
from gap_trace.sources import Sources

if TYPE_CHECKING:
    from gap_core.run import Run
    from gap_core.secrets import Secrets

_TICK_S = 0.05
_BUSY_RECORDS = 1000
"""In one tick. A graph that waits for room is not busy."""
_SHOW_LATEST_S = 0.25
_GIVE_UP_S = 10.0
_HURRY_BYTES = 8 * 2**20


class Writer:
    def __init__(self, claim: Claim, sources: Sources, backlog: Backlog, run: Run) -> None:
        self._claim, self._sources, self._backlog = claim, sources, backlog
        self._pool, self._secrets = run.setup.pool, run.secrets
        self._secrets_at_start = self._secrets.texts
        self._secrets_in_copies: tuple[str, ...] | None = None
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
        self._shown_at = time.monotonic()
        with ExitStack() as undo:
            undo.callback(claim.release)
            self._journal = Journal(claim.folder, sources, backlog)
            undo.callback(self._journal.close)
            self._held = undo.pop_all()
        self._pool.start(lambda: self._attempt(self._write_all), self._done.set)

    def finish(self, outcome: dict[str, Any]) -> None:
        """Return once all is on disk, or the disk has done nothing for a long time."""
        self._outcome = outcome
        self._ending.set()
        self._backlog.wake.set()
        seen = self._backlog.progress
        while not self._done.wait(_GIVE_UP_S):
            if seen == (seen := self._backlog.progress):
                self._backlog.lose("The disk stalled", len(self._backlog))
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

    def _write_all(self) -> None:
        with self._held:
            # A short run is over before the writer takes any of its time.
            self._rest()
            self._header["plugins"] = self._sources.plugin_versions
            self._journal.begin(self._header)
            while not self._ending.is_set():
                # The files would take the interpreter from a busy graph, and the journal has their values.
                busy = len(self._backlog.for_journal) > _BUSY_RECORDS
                self._write_journal()
                if self._files_idle.is_set() and not (busy and self._backlog.held_bytes < _HURRY_BYTES):
                    self._files_idle.clear()
                    self._pool.start(self._write_files, self._files_idle.set)
                self._rest()
            self._conclude()

    def _rest(self) -> None:
        self._backlog.wake.wait(_TICK_S)
        self._backlog.wake.clear()

    def _write_journal(self) -> None:
        records = self._backlog.for_journal
        for _ in range(len(records)):
            self._journal.add(records.popleft())
        self._journal.flush()

    def _write_files(self) -> None:
        backlog, hurry = self._backlog, False
        self._attempt(self._copy_sources)
        while backlog.for_files:
            hurry = hurry or backlog.held_bytes > _HURRY_BYTES
            job = backlog.for_files.popleft()
            self._attempt(self._files.write, job, hurry)
            backlog.release(job)
        if self._ending.is_set() or time.monotonic() - self._shown_at > _SHOW_LATEST_S:
            self._attempt(self._files.show_latest_visits)
            self._shown_at = time.monotonic()

    def _copy_sources(self) -> None:
        """Done again whenever a secret is learnt, as a script may hold its text."""
        if self._secrets_in_copies != self._secrets.texts and not self._claim.in_workflow_folder:
            self._secrets_in_copies = self._secrets.texts
            self._sources.copy_to(self._claim.folder, self._secrets)

    def _conclude(self) -> None:
        backlog, journal = self._backlog, self._journal
        self._write_journal()
        journal.settle(reached_an_end=self._outcome["exit_status"] is not None)
        self._files_idle.wait()
        self._write_files()
        outcome = {**self._outcome, "trace_error": backlog.summary()}
        journal.end(outcome)
        dag = journal.dag_parts({**self._header, "outcome": outcome})
        self._attempt(self._replace, self._claim.folder / DAG, dag)
        if self._secrets.texts != self._secrets_at_start:
            self._attempt(self._hide_late_secrets)
        # With files missing, the journal is the only place that has their values.
        if not backlog.fault:
            journal.path.unlink()

    def _hide_late_secrets(self) -> None:
        """A text may have been written down before the run learnt that it is a secret."""
        folder = self._claim.folder
        # The journal has all that the other files do, so it tells whether they need a look.
        if self._scrub(self._journal.path, scrub_event):
            self._attempt(self._scrub, folder / DAG, scrub_event)
            for file in folder.glob(f"{NODE_DATA}/**/*.json"):
                self._attempt(self._scrub, file, scrub_json)

    def _scrub(self, file: Path, scrub: Callable[[str, Secrets], str]) -> bool:
        with file.open(encoding="ascii") as lines:
            if found := reveals(lines, self._secrets):
                lines.seek(0)
                self._replace(file, (scrub(line, self._secrets) for line in lines))
        return found

    def _replace(self, file: Path, parts: Iterable[str]) -> None:
        unfinished = file.with_name(f"{file.name}.part")
        try:
            with unfinished.open("w", encoding="ascii") as text:
                for part in parts:
                    text.write(part)
                    self._backlog.progress += 1
            unfinished.replace(file)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()
            raise
