"""The thread that writes a trace's files, so that the graph waits for nothing but the journal."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gap_trace.layout import (
    DAG,
    EXTERNAL,
    EXTERNAL_LINE,
    FORMAT_VERSION,
    JOURNAL,
    NODE_DATA,
    RECORDS,
    VALUE_FILES,
    Event,
    encode,
    split_line,
    without_filler,
)
from gap_trace.model import is_failed_checkpoint
from gap_trace.writer.asset_store import AssetStore
from gap_trace.writer.backlog import STALL_S, STALLED, Backlog
from gap_trace.writer.dag import Dag
from gap_trace.writer.disk import Disk
from gap_trace.writer.folder import LockedFolder, traced_parent
from gap_trace.writer.journal import Journal
from gap_trace.writer.journal_file import JournalFile
from gap_trace.writer.late_secrets import LateSecretScrubber
from gap_trace.writer.node_data import NodeData
from gap_trace.writer.scrubbing import scrub_events, scrub_value
from gap_trace.writer.sources import Sources
from gap_trace.writer.step_log import StepLog
from gap_trace.writer.visits import Visits

if TYPE_CHECKING:
    from gap_core.context import Run

_TICK_S = 0.05
_SHOW_LATEST_S = 0.25


class Writer:
    """It takes over `claim`, and releases it when the trace is written or cannot be begun."""

    def __init__(self, claim: LockedFolder, sources: Sources, run: Run, budget_bytes: float) -> None:
        self.folder, self._sources = claim.folder, sources
        self._outcome: dict[str, Any] | None = None
        self._external_records = 0
        with ExitStack() as held:
            held.callback(claim.release)
            self._header = {
                "format_version": FORMAT_VERSION,
                "in_workflow_folder": claim.in_workflow_folder,
                "name": run.secrets.scrub(sources.workflow.name),
                "started_at": time.time(),
                "plugins": sources.plugin_versions,
                "origin": sources.origin,
            }
            self._disk = Disk(claim.folder)
            file = JournalFile(claim.folder / JOURNAL, self._disk)
            self.backlog = Backlog(file, run)
            self.journal = Journal(file, run.secrets, self.backlog)
            held.callback(self.journal.close)
            self.journal.add("run_started", None, detail=self._header, value=sources.document)
            self.visits = Visits(self.journal, sources.topology)
            self.journal.flush()
            copy_sources = partial(sources.copy_to, claim, run.secrets)
            self.backlog.attempt(copy_sources)
            self._late_secrets = LateSecretScrubber(self.journal, self.backlog, copy_sources)
            self._files = NodeData(f"{claim.folder}/{NODE_DATA}", self._disk, self.visits.nodes)
            parent = traced_parent(run)
            is_inside = parent and claim.folder.is_relative_to(f"{parent.result.trace_path}/{NODE_DATA}")
            parents_assets = parent.state.get(AssetStore) if parent and is_inside else None
            self._assets = AssetStore(self._files, self._disk, self.journal, budget_bytes, parents_assets)
            run.state[AssetStore] = self._assets
            held.callback(self._assets.close, claim.folder)
            parents_steps = parent.state.get(StepLog) if parent and is_inside else None
            self.steps = StepLog(claim.folder, self._disk, self._assets.shared, parents_steps)
            run.state[StepLog] = self.steps
            held.callback(self.steps.close)
            self._show_latest_at = time.monotonic() + _SHOW_LATEST_S
            self._held = held.pop_all()
        # A daemon, so that a stalled disk cannot keep the process alive.
        self._thread = threading.Thread(
            target=self.backlog.attempt, args=[self._write_all], name="gap-trace", daemon=True
        )
        self._thread.start()

    def finish(self, outcome: dict[str, Any]) -> None:
        """Return once all is on disk, or the disk has done nothing for a long time."""
        self.visits.settle(reached_an_end=outcome["exit_status"] is not None)
        self._outcome = outcome
        self.backlog.wake.set()
        while self._thread.is_alive():
            progress = self.backlog.progress
            self._thread.join(STALL_S)
            if self._thread.is_alive() and self.backlog.progress == progress:
                self.backlog.lose(STALLED)
                return

    def _write_all(self) -> None:
        with self._held:
            while self._outcome is None:
                self.backlog.wake.wait(_TICK_S)
                self.backlog.wake.clear()
                self._write_backlog()
            self._conclude(self._outcome)

    def _write_backlog(self) -> None:
        self.journal.flush()
        compress = True
        for line in self.backlog.lines():
            compress = compress and not self.backlog.is_behind
            event, value = split_line(without_filler(line))
            self.backlog.attempt(self._write_event, event, value, compress)
            self.backlog.release(event)
        self.backlog.attempt(self._assets.make_room)  # Child runs may have taken some.
        self._tidy()

    def _write_event(self, event: Event, value: bytes | None, compress: bool) -> None:
        kind = event["event_type"]
        if kind == "node_started":
            self._files.start_visit(event)
        elif kind == "node_finished":
            self._assets.note_finished(event["visit"])
            self._files.finish_visit(event)
        elif kind == EXTERNAL:
            self._external_records += 1
            if contents := self.backlog.contents_of(event):
                self._assets.record_digests(contents)
                self._assets.write(event, contents, self._files.external_calls, compress=compress)
        elif _is_failure(event):
            self._assets.note_failure(event["visit"])
        if kind in VALUE_FILES:
            if contents := self.backlog.contents_of(event):
                self._assets.record_digests(contents)
            folder = self._files.write(event, value, self.journal.late_secrets)
            if contents:
                self._assets.write(event, contents, folder, compress=compress)
            self._tidy()

    def _tidy(self) -> None:
        if self.steps.unwritten:
            self.backlog.attempt(self.steps.write)
        if self._late_secrets.is_due():
            self._late_secrets.sweep()
        if time.monotonic() > self._show_latest_at:
            self.backlog.attempt(self._files.show_latest_visits)
            self._show_latest_at = time.monotonic() + _SHOW_LATEST_S

    def _conclude(self, outcome: dict[str, Any]) -> None:
        backlog, journal = self.backlog, self.journal
        self._write_backlog()
        self._late_secrets.sweep()
        backlog.attempt(self._files.show_latest_visits)
        if self._external_records:
            backlog.attempt(self._write_external_records)
        outcome = {**outcome, "trace_error": backlog.summary()}
        backlog.attempt(journal.end, {**outcome, "external_records": self._external_records})
        backlog.attempt(self._disk.replace, self.folder / DAG, self._dag_parts(outcome))
        # With files missing, the journal is the only place that has their values.
        if not backlog.fault:
            journal.file.path.unlink()

    def _write_external_records(self) -> None:
        file, folder = self.journal.file, self._files.path(self._files.external_calls)
        lines = (line for _, block in file.blocks(0, file.size) for line in block.splitlines(keepends=True))
        records = (without_filler(line) for line in lines if line.startswith(EXTERNAL_LINE))
        self._disk.make_folder(folder)
        self._disk.replace(Path(folder, RECORDS), itertools.islice(records, self._external_records))

    def _dag_parts(self, outcome: dict[str, Any]) -> Iterator[bytes]:
        file, late = self.journal.file, self.journal.late_secrets
        # The workflow's keys are all the user's, so none is spared as those of an event are.
        workflow = scrub_value(encode(self._sources.document), late)
        header = encode({**self._header, "outcome": outcome})[:-1] + b',\n"workflow":%b}' % workflow
        blocks = (block for _, block in file.blocks(0, file.size))
        for part in Dag(list(self.visits.nodes.values())).parts(header, self._sources.topology.edges, blocks):
            yield without_filler(scrub_events(part, late))
            self.backlog.progress += 1


def _is_failure(event: Event) -> bool:
    """A cancelled visit is no failure: something else failed."""
    if event["event_type"] == "error_recorded":
        return bool(event["detail"]["type"] != "TaskCancelled")
    return event["event_type"] in ("note", "note_recorded") and is_failed_checkpoint(
        event["detail"]["kind"], event["detail"]["data"]
    )
