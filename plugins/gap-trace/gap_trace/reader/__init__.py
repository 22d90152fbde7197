"""Reading a trace: one that is finished, in progress or killed, or one that GaP wrote."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from gap_core.errors import BadInput, describe
from gap_trace.layout import (
    DAG,
    FORMAT_VERSION,
    JOURNAL,
    NODE_DATA,
    SCRIPTS,
    THINNED,
    WORKFLOW,
    Event,
    split_line,
    without_filler,
)
from gap_trace.model import (
    Asset,
    Call,
    ChildRun,
    Details,
    Edge,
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
from gap_trace.reader import foreign
from gap_trace.reader.files import TraceFiles, parse_json
from gap_trace.reader.history import History
from gap_trace.reader.slots import details_of, holds_asset, slots_of, value_in

__all__ = [
    "Asset",
    "Call",
    "ChildRun",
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

_HEAD_BYTES = 128
"""Enough of a journal to hold the time at which its run began."""
_START = re.compile(rb'"(?:started_at|timestamp)": ?(\d+(?:\.\d+)?)')
_START_BYTES = 2**14
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


def is_trace(folder: Path) -> bool:
    return (folder / DAG).is_file() or (folder / JOURNAL).is_file()


def trace_inside(files: TraceFiles, place: str) -> Path | None:
    """The folder at `place`, if it holds a trace and does not lead out of the folder of `files`."""
    file = files.find(f"{place}/{DAG}") or files.find(f"{place}/{JOURNAL}")
    return file and file.parent


def find_traces(folder: str | os.PathLike[str], depth: int = 3) -> list[Path]:
    """The trace folders at or under `folder`, the latest first."""
    found = (place for place, _ in folders_under(folder, depth) if is_trace(place))
    return sorted(found, key=start_of, reverse=True)


def folders_under(top: str | os.PathLike[str], depth: int = 3) -> Iterator[tuple[Path, list[str]]]:
    """Where a trace may lie, each with the names of its subfolders. Clear those to go no deeper."""
    for place, folders, _ in os.walk(top):
        deeper = len(Path(place).relative_to(top).parts) < depth
        folders[:] = [name for name in folders if deeper and name != NODE_DATA and not name.startswith(".")]
        yield Path(place), folders


def start_of(trace: Path) -> float:
    """When its run began, from the head of its file. The file's own date, which a copy changes, is a last resort."""
    files = TraceFiles(trace)
    for name in JOURNAL, DAG:
        with suppress(OSError):
            if head := files.read(name, size=_START_BYTES):
                found = _START.search(head)
                return float(found[1]) if found else (trace / name).stat().st_mtime
    return 0.0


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


class Trace(History):
    """One run. Opening it reads the events alone; `details` and `value` read a visit's values."""

    def __init__(self, dag_file: Path) -> None:
        self.folder = dag_file.absolute().parent.resolve()
        self._dag_file = self.folder / dag_file.name
        # The values beside a JSON file of another name may be any run's. As a folder, that file holds nothing.
        self._files = TraceFiles(self.folder if dag_file.name == DAG else self._dag_file)
        self.damage_as_bad_input = _DamageAsBadInput(self._dag_file)
        self._reset()
        self.refresh()

    def _reset(self) -> None:
        super().__init__(self.folder.name)
        self.format_version: int | None = FORMAT_VERSION
        """None if GaP wrote it."""
        self.state = "running"
        """`running`, `finished`, or `killed` if its process died first."""
        self._document: Any = None
        self._journal_bytes, self._journal_head = 0, b""

    def refresh(self) -> bool:
        """Take in what a run in progress has added, and say whether there was anything."""
        if self.state != "running":
            return False
        with self.damage_as_bad_input:
            # The journal goes once the run is safely written, so while it is there it has the most.
            if self._dag_file.name == DAG and (file := self._files.find(JOURNAL)):
                with suppress(FileNotFoundError), file.open("rb") as journal:
                    return self._follow(journal)
            self._reset()
            self._load(parse_json(self._dag_file.read_bytes(), self._dag_file.name))
            self.thinned.update((self._files.read(THINNED) or b"").decode().split())
            return True

    def _follow(self, journal: BinaryIO) -> bool:
        try:
            fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
            alive = False
        except BlockingIOError:
            alive = True
        head = journal.read(_HEAD_BYTES)
        if not head.startswith(self._journal_head):
            self._reset()  # A new run has taken the folder.
        self._journal_head, start = head, journal.seek(self._journal_bytes)
        events = self._new_events(journal)
        if events and events[0]["event_type"] == "run_started":
            self._take_version(events[0]["detail"])
            self._document = parse_json(self._files.journal_value(events[0]) or b"null", JOURNAL)
        self._take(events)
        if not alive:
            self.state = "finished" if self.outcome else "killed"
        return not alive or self._journal_bytes > start

    def _new_events(self, journal: BinaryIO) -> list[Event]:
        """The values stay on disk: each event gets the offset and size of its `line`."""
        events = []
        for line in journal:
            if not line.endswith(b"\n"):
                break  # It is being written, or was cut short by a kill.
            event, _ = split_line(without_filler(line), lambda text: parse_json(text, JOURNAL))
            event["line"] = self._journal_bytes, len(line)
            self._journal_bytes += len(line)
            events.append(event)
        return events

    def _load(self, dag: dict[str, Any]) -> None:
        self.state, self._document = "finished", dag.get("workflow")
        if "format_version" in dag:
            self._take_version(dag)
            self._take(dag["events"])
        else:
            self.format_version = None
            self._take(foreign.events_of(dag, self._files))
        for entry in dag["nodes"]:
            if node := self.nodes.get(entry["name"]):
                node.status = str(entry["status"])

    def _take_version(self, header: dict[str, Any]) -> None:
        if header["format_version"] > FORMAT_VERSION:
            raise BadInput(
                f"{self.folder} is a trace of format {header['format_version']}, "
                f"and this gap-trace reads up to {FORMAT_VERSION}. Upgrade it."
            )
        self.format_version = int(header["format_version"])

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
            with self.damage_as_bad_input:
                self._document = self._files.json(WORKFLOW)
        return self._document if isinstance(self._document, dict) else None

    def script(self, node: str) -> str | None:
        """The source of a node's script, if the trace's folder has it."""
        path, source = self.nodes[node].script, self.nodes[node].source
        folder = source and f"{source}/"
        with self.damage_as_bad_input:
            return path and (self._files.text(f"{folder}{SCRIPTS}/{path}") or self._files.text(folder + path))

    def used_workflow(self, node: str) -> dict[str, Any] | None:
        """The JSON of the workflow that a `workflow` node uses. Its nodes are named `NODE.name` in this trace."""
        with self.damage_as_bad_input:
            document = (uses := self.nodes[node].uses) and self._files.json(f"{uses}/{WORKFLOW}")
        return document if isinstance(document, dict) else None

    def child_runs(self, visit: Visit) -> list[ChildRun]:
        """The runs that a visit started, in order."""
        with self.damage_as_bad_input:
            return [self._child_run(note.data) for note in visit.notes if note.kind == "child_run"]

    def _child_run(self, noted: dict[str, Any]) -> ChildRun:
        place = None if noted["trace"] is None else str(noted["trace"])
        folder = trace_inside(self._files, place) if place and place.startswith(f"{NODE_DATA}/") else None
        return ChildRun(str(noted["workflow"]), place, folder)

    def _value_events(self, visit: Visit) -> tuple[list[Event], str | None]:
        """An event for each of a visit's values, and its folder if finding them took it."""
        if self.format_version is None:
            return foreign.events_in(self._files, self.nodes[visit.node], visit)
        return self._events_with_values.get(visit.id, []), None

    def slots(self, visit: Visit) -> dict[str, Slot]:
        """Where a visit's values are, in the order that they came. Calls and reads count as in `details`."""
        with self.damage_as_bad_input:
            return slots_of(visit, *self._value_events(visit))

    def slots_with(self, kind: str) -> list[Slot]:
        """Those of the whole run that hold an asset of this kind. It reads no value."""
        with self.damage_as_bad_input:
            return [
                slot
                for visit in self.visits
                if any(holds_asset(event, kind) for event in self._value_events(visit)[0])
                for slot in self.slots(visit).values()
                if holds_asset(slot.event, kind)
            ]

    def value(self, slot: Slot) -> Value | None:
        with self.damage_as_bad_input:
            return value_in(slot, self, self._files)

    def note_value(self, note: Note) -> Value:
        """A note's data with the assets that hold its large arrays, of which `note.data` has only summaries."""
        slot = self._notes_with_values.get(id(note))
        return (slot and self.value(slot)) or Value(note.data)

    def details(self, visit: Visit, *, values: bool = True) -> Details:
        """Without `values` it reads none of them, and only lists the calls and the stream reads."""
        with self.damage_as_bad_input:
            return details_of(self.slots(visit), self.value if values else lambda slot: None)


class _DamageAsBadInput:
    """A context in which whatever a damaged trace makes go wrong becomes `BadInput`."""

    def __init__(self, dag_file: Path) -> None:
        self._dag_file = dag_file

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        if isinstance(fault, OSError):
            raise BadInput(f"Cannot read {fault.filename or self._dag_file}: {fault.strerror}.") from fault
        if isinstance(fault, _DAMAGE):
            place = self._dag_file.parent if self._dag_file.name == DAG else self._dag_file
            why = str(fault) if type(fault) is ValueError else describe(fault)
            raise BadInput(f"{place} is damaged, or is not a trace ({why:.300}).") from fault
