"""dag_trace.json, which is made from the journal when a run ends."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

from gap_trace.layout import EXTERNAL_LINE, Event, encode, split_line, without_filler
from gap_trace.writer.topology import Registration

_NEVER_RUN = {
    "started_at": None,
    "finished_at": None,
    "duration_ms": None,
    "status": "pending",
    "condition_result": None,
    "error_message": None,
    "has_inputs": False,
    "has_output": False,
    "assets": (),
}
_FLAGS = {"inputs_recorded": "has_inputs", "output_recorded": "has_output"}


def _entries(entries: Iterable[Any]) -> bytes:
    # `join` would hold every piece at once, and orjson gives each several kilobytes.
    text = bytearray()
    for entry in entries:
        text += encode(entry) + b",\n"
    return bytes(text[:-2])


class _Node:
    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        self.latest_visit: int | None = None
        self.latest: dict[str, Any] = dict(_NEVER_RUN)
        self._started_at: dict[int, float] = {}
        self._finished = array("d")
        """Four numbers for each finished visit, so that a loop of millions takes little memory."""

    def take(self, event: Event) -> None:
        kind, visit, at, detail = event["event_type"], event["visit"], event["timestamp"], event["detail"]
        if kind == "node_started":
            self._started_at[visit], self.latest_visit = at, visit
            self.latest = {**_NEVER_RUN, "started_at": at, "status": "running"}
        elif kind == "node_finished" and visit in self._started_at:
            self._finished.extend((visit, self._started_at.pop(visit), at, event["status"] == "ok"))
        elif kind == "node_skipped":
            self.latest["status"] = "skipped"
        elif kind == "condition_evaluated":
            self.latest["condition_result"] = {key: item for key, item in detail.items() if key != "address"}
        if visit is not None and visit == self.latest_visit:
            self._take_into_latest(kind, event, detail)

    def _take_into_latest(self, kind: str, event: Event, detail: dict[str, Any]) -> None:
        latest = self.latest
        if kind == "node_finished":
            duration_ms = round((event["timestamp"] - latest["started_at"]) * 1e3, 3)
            latest.update(finished_at=event["timestamp"], duration_ms=duration_ms, status=event["status"])
        elif kind == "error_recorded":
            latest["error_message"] = f"{detail['type']}: {detail['message']}"
        elif kind in _FLAGS:
            latest[_FLAGS[kind]] = True
        if "assets" in detail and "folder" not in detail:
            latest["assets"] += tuple(asset["name"] for asset in detail["assets"])

    def entry(self) -> dict[str, Any]:
        node = self.registration
        finished = (self._finished[at : at + 4] for at in range(0, len(self._finished), 4))
        visits = [
            {"visit": int(visit), "started_at": start, "finished_at": end, "status": "ok" if ok else "error"}
            for visit, start, end, ok in finished
        ]
        return {"id": node.id, "name": node.name, **node.detail, **self.latest, "visits": visits}


class Dag:
    """A full disk may have lost any line of the journal, so none is relied on."""

    def __init__(self, nodes: Iterable[Registration]) -> None:
        self._nodes = {node.name: _Node(node) for node in nodes}
        self._event_numbers = itertools.count()

    def parts(self, header: bytes, edges: list[Any], journal: Iterable[bytes]) -> Iterator[bytes]:
        """The file's text, an entry to a line. `journal` gives whole lines, many at a time."""
        yield header[:-1] + b',\n"edges":[\n' + _entries(edges) + b'],\n"events":['
        for number, block in enumerate(journal):
            lines = (
                line for line in without_filler(block).splitlines() if not line.startswith(EXTERNAL_LINE)
            )
            if events := _entries(self._complete(split_line(line)[0]) for line in lines):
                yield (b",\n" if number else b"\n") + events
        self._settle_nodes_that_ran_as_copies()
        yield (b'],\n"nodes":[\n' + _entries(node.entry() for node in self._nodes.values()) + b"]}\n")

    def _complete(self, line: Event) -> Event:
        """An event with all of its keys, and without its value."""
        node = self._nodes.get(line.get("node_name") or "")
        event = {
            "seq": next(self._event_numbers),
            "event_type": line["event_type"],
            "timestamp": line["timestamp"],
            "node_id": node and node.registration.id,
            "node_name": node and node.registration.name,
            "visit": line.get("visit"),
            "status": line.get("status", "running"),
            "detail": line.get("detail", {}),
        }
        if node:
            node.take(event)
            if event["event_type"] == "condition_evaluated":
                event["status"] = node.latest["status"]
        return event

    def _settle_nodes_that_ran_as_copies(self) -> None:
        for copy in self._nodes.values():
            original = self._nodes[copy.registration.written_as]
            if original.latest_visit is None and original.latest["status"] != "error":
                original.latest["status"] = copy.latest["status"]
