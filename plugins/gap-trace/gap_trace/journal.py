"""The event journal, which is all that a killed run leaves for sure, and dag_trace.json, which replaces it."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from gap_core.secrets import Secrets
from gap_trace.backlog import STALLED, Backlog, Queue
from gap_trace.catalogue import Catalogue
from gap_trace.journal_file import JournalFile
from gap_trace.layout import VALUE_FILES, VALUE_MARK, without_blots
from gap_trace.records import JOB_FIELDS, Asset, Found, Job, Record, Visit
from gap_trace.scrubbing import blot_events
from gap_trace.sources import Sources
from gap_trace.summary import NodeSummary, Registration, encode, quote, seconds

_MARK = VALUE_MARK.decode()
_VALUE = re.compile(rb"\t.*")
_THE_RUN = '"node_id":null,"node_name":null,"visit":null'
_DETACHED = '"detached":true,'
_NEVER_ENDED = {"type": "Abandoned", "message": "It was still running when the run ended.", "traceback": ""}


class Journal:
    def __init__(self, file: JournalFile, sources: Sources, backlog: Backlog) -> None:
        self._file, self._sources, self._backlog = file, sources, backlog
        self._catalogue = Catalogue(backlog)
        self._lines: list[str] = []
        self._jobs: Queue[Job] = Queue(JOB_FIELDS)
        self._text_bytes = 0
        self._seq = 0
        self._nodes: dict[str, NodeSummary] = {}
        self._running: dict[Visit, NodeSummary] = {}
        self._last_plain: Any = None
        self._last_detail: dict[str, Any] = {}
        self._last_json = self._last_detail_json = "null"

    def begin(self, header: dict[str, Any]) -> None:
        at, topology = f"{header['started_at']:.6f}", self._sources.topology
        self._folders = topology.folders.copy()
        self._line(
            "run_started", at, _THE_RUN, "running", encode(header) + _MARK + self._sources.document_json
        )
        for registration in topology.nodes.values():
            self._register(registration, at)
        for edge in topology.edges:
            self._line("edge_registered", at, _THE_RUN, "pending", edge)

    def _register(self, registration: Registration, at: str) -> NodeSummary:
        self._line("node_registered", at, registration.no_visit, "pending", registration.detail)
        return self._nodes.setdefault(registration.name, NodeSummary(registration))

    def _line(self, kind: str, at: str, whose: str, status: str, detail: str = "{}") -> None:
        self._lines.append(
            f'{{"seq":{self._seq},"event_type":"{kind}","timestamp":{at},{whose},'
            f'"status":"{status}","detail":{detail}}}\n'
        )
        self._seq += 1

    def add(self, record: Record) -> None:
        """Make a record's line, and the job of writing its files."""
        kind, visit, at_ns, detail, plain, found = record
        if visit is None:
            self._add_loose(kind, seconds(at_ns), detail or {})
            return
        if kind == "node_started":
            detail_json = self._start(visit)
        elif not visit.in_events:  # Its start was lost to a stalled disk.
            self._backlog.lose(STALLED)
            self._backlog.release((kind, visit, None, None, self._catalogue.assets(plain, found or (), "")))
            return
        elif found is not None:
            detail_json = self._add_value(kind, visit, detail, plain, found)
        elif detail is None:
            detail_json = self._finish(visit, at_ns)
        else:
            detail_json = encode(detail)
            if kind == "error_recorded" and visit in self._running:
                visit.status, visit.error_json = "error", quote(f"{detail['type']}: {detail['message']}")
            elif kind in VALUE_FILES:
                self._jobs.put((kind, visit, detail, None, ()))
        self._line(kind, seconds(at_ns), visit.in_events, visit.status, detail_json)

    def _add_value(
        self, kind: str, visit: Visit, detail: dict[str, Any] | None, plain: Any, found: Sequence[Found]
    ) -> str:
        if plain is not self._last_plain:  # A tool node's request is its inputs again.
            self._last_plain, self._last_json = plain, encode(plain)
        if kind == "inputs_recorded":
            visit.has_inputs = "true"
        elif kind == "output_recorded":
            visit.has_output = "true"
        assets: Sequence[Asset] = ()
        if found:
            assets, detail = self._catalogue.assets(plain, found, VALUE_FILES[kind][1]), dict(detail or {})
            detail["assets"] = [{"name": a.name, "at": a.at, "digest": a.blob.digest} for a in assets]
            if "folder" not in detail:
                visit.assets += tuple(asset.name for asset in assets)
        self._text_bytes += len(self._last_json)
        self._jobs.put((kind, visit, detail, self._last_json, assets))
        if detail and detail != self._last_detail:  # A tool tends to be called again and again.
            self._last_detail, self._last_detail_json = detail, encode(detail)
        return f"{self._last_detail_json if detail else '{}'}{_MARK}{self._last_json}"

    def _start(self, visit: Visit) -> str:
        node = self._nodes.get(visit.name) or self._register(
            Registration(len(self._nodes), visit.name, visit.node, self._folders), seconds(visit.started_ns)
        )
        visit.registration, visit.iteration = node.registration, node.visit_count
        visit.in_events = f'{node.registration.in_events},"visit":{visit.id}'
        node.visit_count += 1
        node.latest, node.status, node.condition_json = visit, "running", "null"
        self._running[visit] = node
        self._jobs.put(("node_started", visit, None, None, ()))
        parent = "null" if visit.parent_id is None else visit.parent_id
        return (
            f'{{"address":{quote(visit.address)},"parent":{parent},"thread":{visit.thread},'
            f'{_DETACHED if visit.detached else ""}"iteration":{visit.iteration}}}'
        )

    def _finish(self, visit: Visit, at_ns: int) -> str:
        visit.status, visit.finished_ns = "error" if visit.status == "error" else "ok", at_ns
        if node := self._running.pop(visit, None):
            node.add_visit(visit)
        if visit.iteration:
            self._jobs.put(("node_finished", visit, None, None, ()))
        return "{}"

    def _add_loose(self, kind: str, at: str, detail: dict[str, Any]) -> None:
        """A route, which is chosen after its visit, or a note about the whole run."""
        if kind == "condition_evaluated":
            node = self._nodes[detail.pop("node")]
            node.condition_json = encode({key: item for key, item in detail.items() if key != "address"})
            self._line(kind, at, node.registration.no_visit, node.status, encode(detail))
        else:
            self._line(kind, at, _THE_RUN, "running", encode(detail))

    def flush(self, late: Secrets) -> None:
        lines, self._lines = self._lines, []
        try:
            self._file.append(blot_events("".join(lines).encode(), late))
        except OSError as fault:
            self._backlog.lose(f"Cannot write {self._file.path}: {fault.strerror}", len(lines))
        self._backlog.pass_on(self._jobs, self._text_bytes)
        self._text_bytes = 0

    def settle(self, *, reached_an_end: bool) -> None:
        """Give a last status to the nodes that have none."""
        now = time.time_ns()
        for visit in list(self._running):
            self.add(("error_recorded", visit, now, _NEVER_ENDED, None, None))
            self.add(("node_finished", visit, now, None, None, None))
        for node in self._nodes.values():
            sent_to = self._nodes[node.registration.node.id]
            if not sent_to.visit_count and sent_to.status != "error":
                sent_to.status = node.status  # It ran only as copies.
        for node in self._nodes.values():
            if node.status == "pending" and reached_an_end:
                node.status = "skipped"
                self._line("node_skipped", seconds(now), node.registration.no_visit, "skipped")

    def end(self, outcome: dict[str, Any], late: Secrets) -> None:
        status = "ok" if outcome["success"] else "error"
        self._line("run_finished", seconds(time.time_ns()), _THE_RUN, status, encode(outcome))
        self._file.append_last(blot_events(self._lines.pop().encode(), late))

    def dag_parts(self, header: dict[str, Any], late: Secrets) -> Iterator[bytes]:
        """The text of dag_trace.json, an entry to a line. The events are the journal's, less their values."""
        for part in self._dag_parts(header):
            yield without_blots(blot_events(part, late))
            self._backlog.progress += 1

    def _dag_parts(self, header: dict[str, Any]) -> Iterator[bytes]:
        yield f'{encode(header)[:-1]},\n"workflow":{self._sources.document_json},\n"nodes":['.encode()
        for index, node in enumerate(self._nodes.values()):
            yield b",\n" if index else b"\n"
            yield from map(str.encode, node.json_parts())
        edges = ",\n".join(self._sources.topology.edges)
        yield f'],\n"edges":[\n{edges}],\n"events":['.encode()
        for offset, block in self._file.blocks():
            yield (b",\n" if offset else b"\n") + _VALUE.sub(b"}", block[:-1]).replace(b"\n", b",\n")
        yield b"]}\n"
