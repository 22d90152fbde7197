"""The event journal, which is all that a killed run leaves for sure, and dag_trace.json, which replaces it."""

from __future__ import annotations

import fcntl
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gap_core.model import Node
from gap_trace.backlog import Backlog
from gap_trace.layout import JOURNAL, VALUE_MARK, Names
from gap_trace.records import Record, Visit
from gap_trace.sources import Sources
from gap_trace.summary import NodeSummary, encode

_MARK = VALUE_MARK.decode()
_NO_NODE = '"node_id":null,"node_name":null'
_NEVER_ENDED = {"type": "Abandoned", "message": "It was still running when the run ended.", "traceback": ""}


class Journal:
    def __init__(self, folder: Path, backlog: Backlog) -> None:
        self.path = folder / JOURNAL
        self._backlog = backlog
        self._file = self.path.open("xb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)  # This tells a reader that the run is alive.
        self._lines: list[str] = []
        self._seq = itertools.count()
        self._size = 0
        self._folders = Names()
        self._nodes: dict[str, NodeSummary] = {}
        self._edges: list[str] = []
        self._running: dict[Visit, str] = {}

    def begin(self, header: dict[str, Any], sources: Sources, started_at: float) -> None:
        self._line("run_started", started_at, None, None, None, encode(header), sources.document_json)
        for graph in sources.workflow.graphs:
            for node in graph.nodes.values():
                self._register(node.id, node, started_at)
        for source_name, target_name, when in sources.edges():
            source, target = self._nodes[source_name], self._nodes[target_name]
            edge = {"from": source.index, "to": target.index, "from_id": source.id, "to_id": target.id}
            self._edges.append(
                encode({**edge, "from_name": source_name, "to_name": target_name, "when": when})
            )
            self._line("edge_registered", started_at, None, None, None, self._edges[-1])

    def _register(self, name: str, node: Node, at: float) -> NodeSummary:
        summary = self._nodes[name] = NodeSummary(len(self._nodes), name, node, self._folders.new(name))
        detail = {"node_type": node.type, "script": node.fields.get("script"), "folder": summary.folder}
        if node.fields.get("recovery"):
            detail["recovery_folder"] = summary.recovery_folder = self._folders.new(f"{name}.recovery")
        self._line("node_registered", at, summary, None, "pending", encode(detail))
        return summary

    def _line(
        self,
        kind: str,
        at: float,
        node: NodeSummary | None,
        visit: Visit | None,
        status: str | None,
        detail: str = "{}",
        value: str | None = None,
    ) -> None:
        status = f'"{status}"' if status else "null"
        self._lines.append(
            f'{{"seq":{next(self._seq)},"event_type":"{kind}","timestamp":{at:.6f},'
            f'{node.in_events if node else _NO_NODE},"visit":{visit.id if visit else "null"},'
            f'"status":{status},"detail":{detail}{_MARK if value else ""}{value or ""}}}\n'
        )

    def add(self, record: Record) -> None:
        """Make a record's line, and pass on what node_data needs of it."""
        kind, visit, at, detail, value = record
        if visit is None:
            assert detail is not None
            routed = self._nodes[detail.pop("node")] if kind == "condition_evaluated" else None
            if routed:
                routed.condition = {key: detail[key] for key in ("actual", "expected", "met", "target")}
            self._line(kind, at, routed, None, routed.status if routed else None, encode(detail))
            return

        node = self._nodes.get(visit.name) or self._register(visit.name, visit.node, at)
        if visit.iteration < 0:
            visit.iteration, node.visit_count = node.visit_count, node.visit_count + 1
            node.begin("running", at := visit.started_at)
            self._running[visit] = "running"
        latest = visit.iteration == node.visit_count - 1
        status = self._running.get(visit)
        if kind == "node_started" and detail:
            detail["iteration"] = visit.iteration
        elif kind == "error_recorded" and detail and status:
            status = self._running[visit] = "error"
            if latest:
                node.error_message = f"{detail['type']}: {detail['message']}"
        elif kind == "node_finished":
            status = "error" if self._running.pop(visit, None) == "error" else "ok"
            node.add_visit(visit.id, visit.started_at, at, status)
            if latest:
                node.status, node.finished_at = status, at

        text, assets = (encode(value[0]), value[1]) if value else (None, ())
        if assets:
            listed = [{"name": asset.name, "at": asset.at, "digest": asset.blob.digest} for asset in assets]
            detail = {**(detail or {}), "assets": listed}
        if latest and value and not (detail and "folder" in detail):
            node.has_inputs |= kind == "inputs_recorded"
            node.has_output |= kind == "output_recorded"
            node.assets += [asset.name for asset in assets]
        self._line(kind, at, node, visit, status, encode(detail) if detail else "{}", text)
        self._backlog.pass_on((kind, node, visit, detail, text, assets))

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
        self._backlog.progress += bool(lines)

    def settle(self, *, reached_an_end: bool) -> None:
        """Give a last status to the nodes that have none."""
        now = time.time()
        for visit in list(self._running):
            self.add(("error_recorded", visit, now, _NEVER_ENDED, None))
            self.add(("node_finished", visit, now, None, None))
        for copy in self._nodes.values():
            sent_to = self._nodes[copy.node.id]
            if sent_to is not copy and not sent_to.visit_count and sent_to.status != "error":
                sent_to.status = copy.status
        for node in self._nodes.values():
            if node.status == "pending" and reached_an_end:
                node.status = "skipped"
                self._line("node_skipped", now, node, None, "skipped")

    def end(self, outcome: dict[str, Any]) -> None:
        self._line(
            "run_finished", time.time(), None, None, "ok" if outcome["success"] else "error", encode(outcome)
        )
        self.flush()

    def dag_parts(self, header: dict[str, Any], document_json: str) -> Iterator[str]:
        """The text of dag_trace.json, an entry to a line. The events are streamed from the journal."""
        yield f'{encode(header)[:-1]},\n"workflow":{document_json},\n"nodes":['
        yield from _entries(node.json_parts() for node in self._nodes.values())
        yield '],\n"edges":['
        yield from _entries((edge,) for edge in self._edges)
        yield '],\n"events":['
        with self.path.open(encoding="ascii") as lines:
            for index, line in enumerate(lines):
                event, has_value, _ = line.partition(_MARK)
                yield f"{',' if index else ''}\n{event + '}' if has_value else event[:-1]}"
        yield "]}\n"

    def close(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)
        self._file.close()


def _entries(entries: Iterable[Iterable[str]]) -> Iterator[str]:
    for index, parts in enumerate(entries):
        yield ",\n" if index else "\n"
        yield from parts
