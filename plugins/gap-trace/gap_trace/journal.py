"""The event journal, which is all that a killed run leaves for sure, and dag_trace.json, which replaces it."""

from __future__ import annotations

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gap_trace.backlog import Backlog
from gap_trace.layout import JOURNAL, VALUE_MARK
from gap_trace.records import Job, Record, Value, Visit
from gap_trace.sources import Sources
from gap_trace.summary import NodeSummary, Registration, encode

_MARK = VALUE_MARK.decode()
_VALUE = re.compile(r"\t.*")
_THE_RUN = '"node_id":null,"node_name":null,"visit":null'
_NEVER_ENDED = {"type": "Abandoned", "message": "It was still running when the run ended.", "traceback": ""}


class Journal:
    def __init__(self, folder: Path, sources: Sources, backlog: Backlog) -> None:
        self.path = folder / JOURNAL
        self._sources, self._backlog = sources, backlog
        self._file = self.path.open("xb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)  # This tells a reader that the run is alive.
        self._lines: list[str] = []
        self._jobs: list[Job] = []
        self._seq = self._size = 0
        self._nodes: dict[str, NodeSummary] = {}
        self._running: dict[Visit, str] = {}
        self._last_value: tuple[Any, str] = None, "null"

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
        self._line(
            "node_registered", at, f'{registration.in_events},"visit":null', "pending", registration.detail
        )
        return self._nodes.setdefault(registration.name, NodeSummary(registration))

    def _line(self, kind: str, at: str, whose: str, status: str, detail: str = "{}") -> None:
        self._lines.append(
            f'{{"seq":{self._seq},"event_type":"{kind}","timestamp":{at},{whose},'
            f'"status":"{status}","detail":{detail}}}\n'
        )
        self._seq += 1

    def add(self, record: Record) -> None:
        """Make a record's line, and the job of writing its files."""
        kind, visit, at, detail, value = record
        if visit is None:
            self._add_loose(kind, f"{at:.6f}", detail or {})
            return
        node = visit.summary or self._start(visit, detail or {})
        latest, status = visit.iteration == node.visit_count - 1, self._running.get(visit) or node.status
        text = None
        if value:
            text, detail = self._json_of(value[0]), _with_assets(detail, value) if value[1] else detail
            if latest and not (detail and "folder" in detail):
                node.note_value(kind, value[1])
        elif kind == "error_recorded" and detail and visit in self._running:
            status = self._running[visit] = "error"
            if latest:
                node.error_json = encode(f"{detail['type']}: {detail['message']}")
        elif kind == "node_finished":
            status = "error" if self._running.pop(visit, None) == "error" else "ok"
            node.add_visit(visit.id, visit.started_at, at, status, latest)
        detail_json = encode(detail) if detail else "{}"
        self._line(
            kind, f"{at:.6f}", visit.in_events, status, detail_json + _MARK + text if text else detail_json
        )
        self._jobs.append((kind, node.registration, visit, detail, text, value[1] if value else ()))

    def _json_of(self, plain: Any) -> str:
        """A tool node's request is its inputs again."""
        if plain is not self._last_value[0]:
            self._last_value = plain, encode(plain)
        return self._last_value[1]

    def _start(self, visit: Visit, detail: dict[str, Any]) -> NodeSummary:
        node = visit.summary = self._nodes.get(visit.name) or self._register(
            Registration(len(self._nodes), visit.name, visit.node, self._folders), f"{visit.started_at:.6f}"
        )
        visit.iteration = detail["iteration"] = node.visit_count
        visit.in_events = f'{node.registration.in_events},"visit":{visit.id}'
        node.visit_count += 1
        node.begin("running", visit.started_at)
        self._running[visit] = "running"
        return node

    def _add_loose(self, kind: str, at: str, detail: dict[str, Any]) -> None:
        """A route, which is chosen after its visit, or a note about the whole run."""
        if kind == "condition_evaluated":
            node = self._nodes[detail.pop("node")]
            node.condition_json = encode({key: item for key, item in detail.items() if key != "address"})
            self._line(kind, at, f'{node.registration.in_events},"visit":null', node.status, encode(detail))
        else:
            self._line(kind, at, _THE_RUN, "running", encode(detail))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        data = memoryview("".join(lines).encode())
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._file.fileno(), data[written:], self._size + written)
            self._size += written
        except OSError as fault:
            self._backlog.lose(f"Cannot write {self.path}: {fault.strerror}", len(lines))
            with suppress(OSError):
                self._file.truncate(self._size)
        self._backlog.pass_on(self._jobs)
        self._jobs = []

    def settle(self, *, reached_an_end: bool) -> None:
        """Give a last status to the nodes that have none."""
        now = time.time()
        for visit in list(self._running):
            self.add(("error_recorded", visit, now, _NEVER_ENDED, None))
            self.add(("node_finished", visit, now, None, None))
        for node in self._nodes.values():
            sent_to = self._nodes[node.registration.node.id]
            if not sent_to.visit_count and sent_to.status != "error":
                sent_to.status = node.status  # It ran only as copies.
        for node in self._nodes.values():
            if node.status == "pending" and reached_an_end:
                node.status = "skipped"
                self._line(
                    "node_skipped", f"{now:.6f}", f'{node.registration.in_events},"visit":null', "skipped"
                )
        self.flush()

    def end(self, outcome: dict[str, Any]) -> None:
        status = "ok" if outcome["success"] else "error"
        self._line("run_finished", f"{time.time():.6f}", _THE_RUN, status, encode(outcome))
        self.flush()

    def dag_parts(self, header: dict[str, Any]) -> Iterator[str]:
        """The text of dag_trace.json, an entry to a line. The events are the journal's, less their values."""
        yield f'{encode(header)[:-1]},\n"workflow":{self._sources.document_json},\n"nodes":['
        for index, node in enumerate(self._nodes.values()):
            yield ",\n" if index else "\n"
            yield from node.json_parts()
        yield '],\n"edges":[\n' + ",\n".join(self._sources.topology.edges) + '],\n"events":['
        with self.path.open(encoding="ascii") as journal:
            separator = "\n"
            while block := journal.read(2**18) + journal.readline():
                yield separator + _VALUE.sub("}", block[:-1]).replace("\n", ",\n")
                separator = ",\n"
        yield "]}\n"

    def close(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)
        self._file.close()


def _with_assets(detail: dict[str, Any] | None, value: Value) -> dict[str, Any]:
    listed = [{"name": asset.name, "at": asset.at, "digest": asset.blob.digest} for asset in value[1]]
    return {**(detail or {}), "assets": listed}
