"""The event journal, which is all that a killed run leaves for sure, and dag_trace.json, which replaces it."""

from __future__ import annotations

import fcntl
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gap_trace.backlog import Backlog
from gap_trace.layout import JOURNAL, VALUE_FILES, VALUE_MARK, Names
from gap_trace.records import Asset, Found, Job, Record, Value, Visit
from gap_trace.sources import Sources
from gap_trace.summary import NodeSummary, Registration, encode, quote, seconds

_MARK = VALUE_MARK.decode()
_VALUE = re.compile(r"\t.*")
_THE_RUN = '"node_id":null,"node_name":null,"visit":null'
_DETACHED = '"detached":true,'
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
        self._running: dict[Visit, NodeSummary] = {}
        self._last_plain: Any = None
        self._last_json = "null"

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
        kind, visit, at_ns, detail, value = record
        if visit is None:
            self._add_loose(kind, seconds(at_ns), detail)
            return
        if not visit.in_events and kind != "node_started":  # Its start was lost to a stalled disk.
            self._backlog.lose("The disk stalled")
            self._backlog.release((kind, visit, None, None, _named(value[1], "") if value else ()))
            return
        if value:
            detail_json = self._add_value(kind, visit, detail, value)
        elif kind == "node_started":
            detail_json = self._start(visit, *detail)
        elif kind == "node_finished":
            detail_json = self._finish(visit, at_ns)
        else:
            detail_json = encode(detail)
            if kind == "error_recorded" and visit in self._running:
                visit.status, visit.error_json = "error", quote(f"{detail['type']}: {detail['message']}")
            elif kind in VALUE_FILES:
                self._jobs.append((kind, visit, detail, None, ()))
        self._line(kind, seconds(at_ns), visit.in_events, visit.status, detail_json)

    def _add_value(self, kind: str, visit: Visit, detail: dict[str, Any] | None, value: Value) -> str:
        plain, found = value
        if plain is not self._last_plain:  # A tool node's request is its inputs again.
            self._last_plain, self._last_json = plain, encode(plain)
        if kind == "inputs_recorded":
            visit.has_inputs = "true"
        elif kind == "output_recorded":
            visit.has_output = "true"
        assets: Sequence[Asset] = ()
        if found:
            assets, detail = _named(found, VALUE_FILES[kind][1]), dict(detail or {})
            detail["assets"] = [{"name": a.name, "at": a.at, "digest": a.blob.digest} for a in assets]
            if "folder" not in detail:
                visit.assets += tuple(asset.name for asset in assets)
        self._jobs.append((kind, visit, detail, self._last_json, assets))
        return f"{encode(detail) if detail else '{}'}{_MARK}{self._last_json}"

    def _start(self, visit: Visit, address: str, parent: int | None, thread: int, detached: bool) -> str:
        node = self._nodes.get(visit.name) or self._register(
            Registration(len(self._nodes), visit.name, visit.node, self._folders), seconds(visit.started_ns)
        )
        visit.registration, visit.iteration = node.registration, node.visit_count
        visit.in_events = f'{node.registration.in_events},"visit":{visit.id}'
        node.visit_count += 1
        node.latest, node.status, node.condition_json = visit, "running", "null"
        self._running[visit] = node
        self._jobs.append(("node_started", visit, None, None, ()))
        return (
            f'{{"address":{quote(address)},"parent":{"null" if parent is None else parent},"thread":{thread},'
            f'{_DETACHED if detached else ""}"iteration":{visit.iteration}}}'
        )

    def _finish(self, visit: Visit, at_ns: int) -> str:
        visit.status, visit.finished_ns = "error" if visit.status == "error" else "ok", at_ns
        if node := self._running.pop(visit, None):
            node.add_visit(visit)
        if visit.iteration:
            self._jobs.append(("node_finished", visit, None, None, ()))
        return "{}"

    def _add_loose(self, kind: str, at: str, detail: dict[str, Any]) -> None:
        """A route, which is chosen after its visit, or a note about the whole run."""
        if kind == "condition_evaluated":
            node = self._nodes[detail.pop("node")]
            node.condition_json = encode({key: item for key, item in detail.items() if key != "address"})
            self._line(kind, at, node.registration.no_visit, node.status, encode(detail))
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
        now = time.time_ns()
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
                self._line("node_skipped", seconds(now), node.registration.no_visit, "skipped")
        self.flush()

    def end(self, outcome: dict[str, Any]) -> None:
        status = "ok" if outcome["success"] else "error"
        self._line("run_finished", seconds(time.time_ns()), _THE_RUN, status, encode(outcome))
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


def _named(found: Sequence[Found], prefix: str) -> list[Asset]:
    names = Names()
    return [Asset(f"{names.new(prefix + stem)}_{blob.ending}", at, blob) for stem, at, blob in found]
