"""Reading a trace: one that is finished, in progress or killed, or one that GaP wrote."""

from __future__ import annotations

import fcntl
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from gap_core.errors import BadInput, describe
from gap_trace import foreign
from gap_trace.files import TraceFiles, parse_json
from gap_trace.layout import DAG, FORMAT_VERSION, JOURNAL, SCRIPTS, VALUE_FILES, VALUE_MARK, WORKFLOW
from gap_trace.model import (
    Asset,
    Call,
    Details,
    Edge,
    Event,
    Failure,
    Node,
    Note,
    Outcome,
    Route,
    Slot,
    StreamRead,
    Value,
    Visit,
)

__all__ = [
    "Asset",
    "Call",
    "Details",
    "Edge",
    "Failure",
    "Node",
    "Note",
    "Outcome",
    "Route",
    "Slot",
    "StreamRead",
    "Trace",
    "Value",
    "Visit",
    "find_traces",
    "is_trace",
    "open_trace",
]


def is_trace(folder: Path) -> bool:
    return (folder / DAG).is_file() or (folder / JOURNAL).is_file()


def find_traces(folder: str | os.PathLike[str], depth: int = 3) -> list[Path]:
    """The trace folders at or under `folder`, the latest first."""
    found = []
    for place, folders, _ in os.walk(folder):
        if is_trace(Path(place)):
            found.append(Path(place))
        deeper = len(Path(place).relative_to(folder).parts) < depth
        folders[:] = [name for name in folders if deeper and name != "node_data" and not name.startswith(".")]
    return sorted(found, key=lambda trace: trace.stat().st_mtime, reverse=True)


def open_trace(path: str | os.PathLike[str]) -> Trace:
    """Open a trace's folder, or its JSON file. What is not a trace raises `BadInput`."""
    path = Path(path)
    if not os.path.exists(path):  # noqa: PTH110 - pathlib raises on a name that is too long
        raise BadInput(f"There is no {path}. Give a trace's folder, or its {DAG}.")
    if path.is_dir() and not is_trace(path):
        inside = find_traces(path)
        fix = (
            f"Give one of those in it, such as {inside[0]}."
            if inside
            else "Give the folder that a run names."
        )
        raise BadInput(f"{path} is not a trace: it has no {DAG}. {fix}")
    return Trace(path / DAG if path.is_dir() else path.with_name(DAG) if path.name == JOURNAL else path)


class Trace:
    """One run. Opening it reads the events alone; `details` reads a visit's values."""

    def __init__(self, dag_file: Path) -> None:
        self.folder = dag_file.absolute().parent.resolve()
        self._dag_file = self.folder / dag_file.name
        self._files = TraceFiles(self.folder)
        self._reset()
        self.refresh()

    def _reset(self) -> None:
        self.format_version: int | None = FORMAT_VERSION
        """None if GaP wrote it."""
        self.name = self.folder.name
        self.state = "running"
        """`running`, `finished`, or `killed` if its process died first."""
        self.started_at = self.last_event_at = 0.0
        self.plugins: dict[str, str] = {}
        self.in_workflow_folder = False
        """If so, `script` gives each file as it is now, secrets and all, and not a copy made by the run."""
        self.outcome: Outcome | None = None
        self.nodes: dict[str, Node] = {}
        self.edges: list[Edge] = []
        self.visits: list[Visit] = []
        """In the order that they began."""
        self.notes: list[Note] = []
        """Those about the run as a whole."""
        self._by_id: dict[int, Visit] = {}
        self._by_address: dict[str, Visit] = {}
        self._valued: dict[int, list[Event]] = {}
        self._failed_inside: dict[int, list[Visit]] = {}
        self._document: Any = None
        self._journal_bytes, self._journal_head = 0, b""

    def refresh(self) -> bool:
        """Take in what a run in progress has added, and say whether there was anything."""
        if self.state != "running":
            return False
        with self._damage_refused():
            try:
                # The journal goes once the run is safely written, so while it is there it has the most.
                with (self.folder / JOURNAL).open("rb") as journal:
                    if self._dag_file.name == DAG:
                        return self._follow(journal)
            except FileNotFoundError:
                pass
            self._reset()
            self._load(parse_json(self._dag_file.read_bytes()))
            return True

    @contextmanager
    def _damage_refused(self) -> Iterator[None]:
        try:
            yield
        except OSError as fault:
            raise BadInput(f"Cannot read {fault.filename or self.folder}: {fault.strerror}.") from fault
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as fault:
            raise BadInput(
                f"{self._dag_file} is damaged, or is not a trace ({describe(fault):.200})."
            ) from fault

    def _follow(self, journal: BinaryIO) -> bool:
        try:
            fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
            alive = False
        except BlockingIOError:
            alive = True
        head = journal.read(128)
        if not head.startswith(self._journal_head):
            self._reset()  # A new run has taken the folder.
        self._journal_head, start = head, journal.seek(self._journal_bytes)
        texts, places = [], []
        for line in journal:
            if not line.endswith(b"\n"):
                break  # It is being written, or was cut short by a kill.
            event, mark, _ = line.partition(VALUE_MARK)
            texts.append(event + b"}" if mark else event)
            skipped = len(event) + len(mark)
            places.append(mark and (self._journal_bytes + skipped, len(line) - skipped - len(b"}\n")))
            self._journal_bytes += len(line)
        events = parse_json(b"[" + b",".join(texts) + b"]")
        for event, place in zip(events, places, strict=True):
            event["in_journal"] = place
        self._take(events)
        if not alive:
            self.state = "finished" if self.outcome else "killed"
        return not alive or self._journal_bytes > start

    def _load(self, dag: dict[str, Any]) -> None:
        self.state, self._document = "finished", dag.get("workflow")
        if "format_version" in dag:
            _check_version(dag["format_version"], self.folder)
            self._take(dag["events"])
        else:
            self.format_version = None
            self._take(foreign.events_of(dag, self._files))
        for entry in dag["nodes"]:
            node = self.nodes[entry["name"]]
            node.status = str(entry["status"])

    def _take(self, events: Iterable[Event]) -> None:
        event = None
        for event in events:
            kind = event["event_type"]
            if kind in VALUE_FILES:
                self._valued.setdefault(event["visit"], []).append(event)
            elif take := _TAKERS.get(kind):
                take(self, event, event["detail"])
        if event:
            self.last_event_at = float(event["timestamp"])

    def _run_started(self, event: Event, detail: Event) -> None:
        _check_version(detail["format_version"], self.folder)
        self.name, self.plugins = str(detail["name"]), dict(detail["plugins"])
        self.started_at = float(event["timestamp"])
        self.in_workflow_folder = bool(detail.get("in_workflow_folder"))
        if document := self._files.from_journal(event):
            self._document = parse_json(document)

    def _run_finished(self, event: Event, detail: Event) -> None:
        error = detail["error"] and _failure(detail["error"])
        self.outcome = Outcome(
            detail["success"],
            detail["exit_status"],
            error,
            float(detail["duration_s"]),
            detail["trace_error"],
        )

    def _node_registered(self, event: Event, detail: Event) -> None:
        name = event["node_name"]
        self.nodes[name] = Node(
            str(name),
            str(detail["node_type"]),
            detail["script"],
            detail["folder"],
            detail.get("recovery_folder", ""),
        )

    def _edge_registered(self, event: Event, detail: Event) -> None:
        self.edges.append(Edge(detail["from_name"], detail["to_name"], detail.get("when")))

    def _node_skipped(self, event: Event, detail: Event) -> None:
        if node := self.nodes.get(event["node_name"]):
            node.status = "skipped"

    def _node_started(self, event: Event, detail: Event) -> None:
        # A full disk may have lost any event, so each is taken with what there is.
        if node := self.nodes.get(event["node_name"]):
            visit = Visit(
                int(event["visit"]),
                node.name,
                int(detail["iteration"]),
                str(detail["address"]),
                detail["parent"] if detail["parent"] in self._by_id else None,
                detail["thread"],
                float(event["timestamp"]),
                detached="detached" in detail,
            )
            self._by_id[visit.id] = self._by_address[visit.address] = visit
            self.started_at = self.started_at or visit.started_at
            self.visits.append(visit)
            node.visits.append(visit)
            node.status = "running"

    def _node_finished(self, event: Event, detail: Event) -> None:
        if visit := self._by_id.get(event["visit"]):
            visit.status, visit.finished_at = str(event["status"]), float(event["timestamp"])
            node = self.nodes[visit.node]
            node.status = node.visits[-1].status
            self._settle_failures(visit)

    def _settle_failures(self, visit: Visit) -> None:
        failed = self._failed_inside.pop(visit.id, [])
        if visit.status == "ok":
            for inner in failed:
                inner.caught = True
        elif visit.parent is not None:
            self._failed_inside.setdefault(visit.parent, []).extend([*failed, visit])

    def _error_recorded(self, event: Event, detail: Event) -> None:
        if visit := self._by_id.get(event["visit"]):
            visit.error = _failure(detail)

    def _condition_evaluated(self, event: Event, detail: Event) -> None:
        if visit := self._by_address.get(detail["address"]):
            visit.route = Route(
                detail["actual"], detail.get("expected"), detail.get("met", True), detail.get("target")
            )

    def _note(self, event: Event, detail: Event) -> None:
        note = Note(detail["kind"], detail["data"], event["timestamp"])
        if visit := self._by_id.get(event["visit"]):
            visit.notes.append(note)
        else:
            self.notes.append(note)

    def visit(self, key: int | str) -> Visit:
        """The visit with this `id` or address. It raises `KeyError`."""
        return self._by_id[key] if isinstance(key, int) else self._by_address[key]

    @property
    def first_failure(self) -> Visit | None:
        """The visit that failed first, caught or not; in a killed run with none, the last that was running."""
        failed = [visit for visit in self.visits if visit.status == "error"]
        running = [visit for visit in self.visits if visit.status == "running" and self.state == "killed"]
        if failed:
            return min(failed, key=lambda visit: visit.finished_at or visit.started_at)
        return max(running, key=lambda visit: (not visit.detached, visit.started_at), default=None)

    @property
    def workflow(self) -> dict[str, Any] | None:
        """The workflow's JSON as it was run, less its secrets."""
        if self._document is None:
            with self._damage_refused():
                self._document = self._files.json(WORKFLOW)
        return self._document if isinstance(self._document, dict) else None

    def script(self, node: str) -> str | None:
        """The source of a node's script, if the trace's folder has it."""
        path = self.nodes[node].script
        file = path and (self._files.find(f"{SCRIPTS}/{path}") or self._files.find(path))
        return file.read_text(encoding="utf-8-sig", errors="replace") if file else None

    def _value_events(self, visit: Visit) -> tuple[str | None, list[Event]]:
        """The visit's folder if finding the events took it, and an event for each of its values."""
        if self.format_version is None:
            return foreign.events_in(self._files, self.nodes[visit.node], visit)
        return None, self._valued.get(visit.id, [])

    def slots(self, visit: Visit) -> dict[str, Slot]:
        """Where a visit's values are, in the order that they came. Calls and reads count as in `details`."""
        slots: dict[str, Slot] = {}
        calls: dict[int, int] = {}
        reads = itertools.count()
        with self._damage_refused():
            folder, events = self._value_events(visit)
            for event in events:
                kind, call = event["event_type"], event["detail"].get("call")
                if kind == "subcall_started":
                    name = f"calls.{calls.setdefault(call, len(calls))}.request"
                elif kind == "subcall_recorded":
                    name = f"calls.{calls.get(call)}.response"
                else:
                    name = f"reads.{next(reads)}" if kind == "stream_read" else kind.removesuffix("_recorded")
                # GaP's files have no times.
                at = event["timestamp"] or (name == "output" and visit.finished_at) or visit.started_at
                slots[name] = Slot(visit, name, float(at), event, folder)
        return slots

    def slots_with(self, kind: str) -> list[Slot]:
        """Those of the whole run that hold an asset of this kind. It reads no value."""

        def holds(event: Event) -> bool:
            assets = event["detail"].get("assets")
            return bool(assets) and any(Asset(asset["name"], None).kind == kind for asset in assets)

        with self._damage_refused():
            visits = [visit for visit in self.visits if any(map(holds, self._value_events(visit)[1]))]
            return [slot for visit in visits for slot in self.slots(visit).values() if holds(slot.event)]

    def value(self, slot: Slot) -> Value | None:
        node = self.nodes[slot.visit.node]
        with self._damage_refused():
            return self._files.value(
                slot.event, node, slot.folder or self._files.visit_folder(node, slot.visit)
            )

    def details(self, visit: Visit, *, values: bool = True) -> Details:
        """Without `values` it reads none of them, and only lists the calls and the stream reads."""
        node, details = self.nodes[visit.node], Details()
        calls: dict[int, Call] = {}
        with self._damage_refused():
            place, events = self._value_events(visit)
            place = place or self._files.visit_folder(node, visit)
            for event in events:
                kind, detail, at = event["event_type"], event["detail"], event["timestamp"]
                value = self._files.value(event, node, place) if values else None
                if kind == "inputs_recorded":
                    details.inputs = value
                elif kind == "output_recorded":
                    details.output = value
                elif kind == "request_recorded":
                    details.tool, details.request = detail["tool"], value
                elif kind == "stream_read":
                    read = StreamRead(detail["stream"], detail["read"], detail["sampled_at"], at, value)
                    details.stream_reads.append(read)
                elif kind == "subcall_started":
                    calls[detail["call"]] = Call(detail["tool"], value, at, detail["recovery"])
                elif call := calls.get(detail["call"]):
                    call.response, call.finished_at = value, at
                    call.error = _failure(detail["error"]) if "error" in detail else None
        details.calls = list(calls.values())
        return details


_TAKERS = {
    "run_started": Trace._run_started,
    "run_finished": Trace._run_finished,
    "node_registered": Trace._node_registered,
    "edge_registered": Trace._edge_registered,
    "node_skipped": Trace._node_skipped,
    "node_started": Trace._node_started,
    "node_finished": Trace._node_finished,
    "error_recorded": Trace._error_recorded,
    "condition_evaluated": Trace._condition_evaluated,
    "note": Trace._note,
}


def _failure(record: Event) -> Failure:
    return Failure(str(record["type"]), str(record["message"]), str(record.get("traceback", "")))


def _check_version(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise BadInput(
            f"{folder} is a trace of format {version}, and this gap-trace reads up to {FORMAT_VERSION}. Upgrade it."
        )
