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
from gap_trace.sources import Sources, scrub_json

if TYPE_CHECKING:
    from gap_core.run import Run

_TICK_S = 0.02
_SHOW_LATEST_S = 0.25
_GIVE_UP_S = 10.0
_HURRY_BYTES = 8 * 2**20


class Writer:
    def __init__(self, claim: Claim, sources: Sources, backlog: Backlog, run: Run) -> None:
        self._claim, self._sources, self._backlog = claim, sources, backlog
        self._pool, self._secrets = run.setup.pool, run.secrets
        self._secrets_in_copies = self._secrets.texts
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
            self._journal = Journal(claim.folder, backlog)
            undo.callback(self._journal.close)
            self._held = undo.pop_all()
        self._pool.start(lambda: self._attempt(self._write_all), self._done.set)

    def finish(self, outcome: dict[str, Any]) -> None:
        """Return once all is on disk, or the disk has done nothing for a long time."""
        self._outcome = outcome
        self._ending.set()
        seen = self._backlog.progress
        while not self._done.wait(_GIVE_UP_S):
            if seen == (seen := self._backlog.progress):
                self._backlog.lose("The disk stalled", len(self._backlog))
                return

    def _attempt(self, step: Callable[..., object], *arguments: Any, **options: Any) -> None:
        try:
            step(*arguments, **options)
        except OSError as fault:
            self._backlog.lose(f"Cannot write {fault.filename or self._claim.folder}: {fault.strerror}")
        except Exception as fault:
            self._backlog.lose(f"The trace's writer failed: {describe(fault)}")
        self._backlog.progress += 1

    def _write_all(self) -> None:
        with self._held:
            # A short run is over before the writer takes any of its time.
            self._ending.wait(_TICK_S)
            self._header["plugins"] = self._sources.plugin_versions
            self._journal.begin(self._header, self._sources, self._header["started_at"])
            self._write_journal()
            self._attempt(self._copy_sources)
            while not self._ending.is_set():
                if self._files_idle.is_set() and (self._backlog.for_files or self._files.has_unshown):
                    self._files_idle.clear()
                    self._pool.start(self._write_files, self._files_idle.set)
                if self._secrets_in_copies != self._secrets.texts:
                    self._attempt(self._copy_sources)
                self._ending.wait(_TICK_S)
                self._write_journal()
            self._conclude()

    def _write_journal(self) -> None:
        records = self._backlog.for_journal
        for _ in range(len(records)):
            self._journal.add(records.popleft())
        self._journal.flush()

    def _write_files(self) -> None:
        backlog = self._backlog
        while backlog.for_files:
            hurry = backlog.held_bytes > _HURRY_BYTES
            self._attempt(self._files.write, backlog.next_for_files(), hurry=hurry)
        if self._ending.is_set() or time.monotonic() - self._shown_at > _SHOW_LATEST_S:
            self._attempt(self._files.show_latest_visits)
            self._shown_at = time.monotonic()

    def _copy_sources(self) -> None:
        self._secrets_in_copies = self._secrets.texts
        if not self._claim.in_workflow_folder:
            self._sources.copy_to(self._claim.folder, self._secrets)

    def _conclude(self) -> None:
        backlog, journal = self._backlog, self._journal
        self._write_journal()
        journal.settle(reached_an_end=self._outcome["exit_status"] is not None)
        journal.flush()
        self._files_idle.wait()
        self._write_files()
        outcome = {**self._outcome, "trace_error": backlog.summary()}
        journal.end(outcome)
        dag = journal.dag_parts({**self._header, "outcome": outcome}, self._sources.document_json)
        self._attempt(self._replace, self._claim.folder / DAG, dag)
        if self._secrets.texts:
            self._attempt(self._hide_late_secrets)
        # With files missing, the journal is the only place that has their values.
        if not backlog.fault:
            journal.path.unlink()

    def _hide_late_secrets(self) -> None:
        """A text may be written down before the run learns that it is a secret."""
        if self._secrets_in_copies != self._secrets.texts:
            self._copy_sources()
        folder = self._claim.folder
        if self._reveals(self._journal.path):
            for file in filter(
                self._reveals, [self._journal.path, folder / DAG, *folder.glob(f"{NODE_DATA}/**/*.json")]
            ):
                with file.open(encoding="ascii") as lines:
                    self._replace(file, (scrub_json(line, self._secrets) for line in lines))

    def _reveals(self, file: Path) -> bool:
        self._backlog.progress += 1
        if not file.is_file():
            return False
        with file.open(encoding="ascii") as lines:
            return any(scrub_json(line, self._secrets) != line for line in lines)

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
