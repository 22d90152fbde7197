"""A run's events, folded into its nodes and visits."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gap_trace.layout import VALUE_FILES, Event
from gap_trace.model import Edge, Failure, Node, Note, Outcome, Route, Slot, Visit
from gap_trace.reader.files import within_depth


class History:
    """What happened, without the values. A full disk may have lost any event, so none is relied on."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.started_at = self.last_event_at = 0.0
        self.plugins: dict[str, str] = {}
        self.in_workflow_folder = False
        """If so, a script is given as it is now, secrets and all, and not as a copy made by the run."""
        self.origin: Any = None
        """How the run was started, for `gap_trace.recording`. An older trace does not say."""
        self.external_records = 0
        self.outcome: Outcome | None = None
        self.nodes: dict[str, Node] = {}
        self.edges: list[Edge] = []
        self.visits: list[Visit] = []
        """In the order that they began."""
        self.notes: list[Note] = []
        """Those about the run as a whole."""
        self.thinned: set[str] = set()
        """The digests of the assets that the run deleted to make room."""
        self._by_id: dict[int, Visit] = {}
        self._by_address: dict[str, Visit] = {}
        self._events_with_values: dict[int, list[Event]] = {}
        self._notes_with_values: dict[int, Slot] = {}
        """By the `id` of the note. A replay makes no notes, so these are not among a visit's slots."""
        self.digests: dict[str, str] = {}
        """By the number of an asset's content."""
        self._failed_inside: dict[int, list[Visit]] = {}

    def visit(self, key: int | str) -> Visit:
        """The visit with this `id` or address. It raises `KeyError`."""
        return self._by_id[key] if isinstance(key, int) else self._by_address[key]

    def _take(self, events: Iterable[Event]) -> None:
        event = None
        for event in events:
            kind = event["event_type"]
            if take := _TAKERS.get(kind):
                take(self, event, event.get("detail", {}))
            elif kind in VALUE_FILES:
                self._events_with_values.setdefault(event["visit"], []).append(event)
        if event:
            self.last_event_at = seconds_in(event["timestamp"])

    def _run_started(self, event: Event, detail: Event) -> None:
        self.name, self.plugins = str(detail["name"]), {k: str(v) for k, v in detail["plugins"].items()}
        self.started_at = seconds_in(event["timestamp"])
        self.in_workflow_folder = bool(detail.get("in_workflow_folder"))
        self.origin = detail.get("origin")

    def _run_finished(self, event: Event, detail: Event) -> None:
        self.external_records = int(detail.get("external_records", 0))
        self.outcome = Outcome(
            bool(detail["success"]),
            _text(detail["exit_status"]),
            failure_in(detail["error"]) if detail["error"] else None,
            seconds_in(detail["duration_s"]),
            _text(detail["trace_error"]),
        )

    def _node_registered(self, event: Event, detail: Event) -> None:
        name, kind, script = str(event["node_name"]), str(detail["node_type"]), _text(detail["script"])
        recovery, source, uses = (str(detail.get(key, "")) for key in ("recovery_folder", "source", "uses"))
        node = Node(name, kind, script, str(detail["folder"]), recovery, source, uses)
        node.end_status = _text(detail.get("end_status"))
        self.nodes.setdefault(name, node)

    def _edge_registered(self, event: Event, detail: Event) -> None:
        self.edges.append(Edge(str(detail["from_name"]), str(detail["to_name"]), _text(detail.get("when"))))

    def _node_skipped(self, event: Event, detail: Event) -> None:
        if node := self.nodes.get(event["node_name"]):
            node.status = "skipped"

    def _node_started(self, event: Event, detail: Event) -> None:
        node = self.nodes.get(event["node_name"])
        if node is None:
            return
        visit = Visit(
            int(event["visit"]),
            node.name,
            int(detail["iteration"]),
            str(detail["address"]),
            detail["parent"] if detail["parent"] in self._by_id else None,
            int(detail["thread"]),
            seconds_in(event["timestamp"]),
            detached="detached" in detail,
        )
        if not 0 <= visit.id < 2**53 or self._by_id.setdefault(visit.id, visit) is not visit:
            raise ValueError(f"the number of {visit.address} is taken or out of range")
        self._by_address[visit.address] = visit
        self.started_at = self.started_at or visit.started_at
        self.visits.append(visit)
        node.visits.append(visit)
        node.status = "running"

    def _node_finished(self, event: Event, detail: Event) -> None:
        visit = self._by_id.get(event["visit"])
        if visit is None:
            return
        visit.status, visit.finished_at = str(event["status"]), seconds_in(event["timestamp"])
        node = self.nodes[visit.node]
        node.status = node.visits[-1].status
        failed = self._failed_inside.pop(visit.id, ())
        if visit.status == "ok":
            for inner in failed:
                inner.caught = True
        elif visit.parent is not None:
            self._failed_inside.setdefault(visit.parent, []).extend([*failed, visit])

    def _error_recorded(self, event: Event, detail: Event) -> None:
        if visit := self._by_id.get(event["visit"]):
            visit.error = failure_in(detail)

    def _condition_evaluated(self, event: Event, detail: Event) -> None:
        if visit := self._by_address.get(detail["address"]):
            met, target = bool(detail.get("met", True)), _text(detail.get("target"))
            visit.route = Route(within_depth(detail["actual"]), detail.get("expected"), met, target)

    def _digests_recorded(self, event: Event, detail: Event) -> None:
        self.digests.update(detail)

    def _asset_thinned(self, event: Event, detail: Event) -> None:
        self.thinned.add(str(detail["digest"]))

    def _note(self, event: Event, detail: Event) -> None:
        visit = self._by_id.get(event["visit"])
        note = Note(str(detail["kind"]), within_depth(detail["data"]), seconds_in(event["timestamp"]))
        if visit and "assets" in detail:
            self._notes_with_values[id(note)] = Slot(visit, "note", note.at, event, None)
        (visit.notes if visit else self.notes).append(note)


_TAKERS = {
    "run_started": History._run_started,
    "run_finished": History._run_finished,
    "node_registered": History._node_registered,
    "edge_registered": History._edge_registered,
    "node_skipped": History._node_skipped,
    "node_started": History._node_started,
    "node_finished": History._node_finished,
    "error_recorded": History._error_recorded,
    "condition_evaluated": History._condition_evaluated,
    "digests_recorded": History._digests_recorded,
    "asset_thinned": History._asset_thinned,
    "note": History._note,
    "note_recorded": History._note,
}


def failure_in(record: Event) -> Failure:
    return Failure(str(record["type"]), str(record["message"]), str(record.get("traceback", "")))


def seconds_in(field: Any) -> float:
    if not abs(field) < 1e12:
        raise ValueError(f"{field} is no time")
    return float(field)


def _text(field: Any) -> str | None:
    return None if field is None else str(field)
