"""A trace as what gap-cassette plays: its external calls, its inputs, and its connector's states."""

from __future__ import annotations

import fcntl
import json
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import attrs

from gap_cassette.matching.arguments import summarise
from gap_cassette.records import VERSION
from gap_codec import Raised
from gap_core.api import parse
from gap_core.errors import BadInput, TaskCancelled
from gap_core.findings import Finding
from gap_trace.layout import (
    ASSETS,
    EXTERNAL_CALLS,
    EXTERNAL_LINE,
    JOURNAL,
    NODE_DATA,
    RECORDS,
    split_line,
    without_filler,
)
from gap_trace.model import Asset
from gap_trace.reader import Trace, open_trace
from gap_trace.reader.files import TraceFiles
from gap_trace.values.content import Content
from gap_trace.values.exact import Stored, content_of, rebuild, with_places

__all__ = ["Origin", "Record", "Recording", "Tape", "whole_tape"]

_FOLDER = f"{NODE_DATA}/{EXTERNAL_CALLS}"


@attrs.frozen
class Origin:
    """How the run was started."""

    workflow: str | None
    """Its file, if it had one."""
    cwd: str
    options: dict[str, Any]
    connector: str | None
    """The name of its class."""
    opened_as: tuple[str, str, dict[str, Any]] | None
    simulated: bool
    offline: bool


@attrs.frozen(eq=False)
class Record:
    """One line, less its values."""

    kind: str
    ended_at: float
    line: tuple[int, int]
    """Its offset and size."""
    assets: list[dict[str, str]] = attrs.field(factory=list)
    state: bool = False
    """Whether it holds the connector's state."""
    tool: str = ""
    address: str = ""
    status: str = ""
    """`ok`, `error` or `cancelled`."""
    moves: bool = False
    connector: bool = False
    after: int | None = None
    """None for an optional call."""
    lost: str | None = None
    workers: int = 1
    interrupted: bool = False


class Recording:
    """While it is open, no other run takes the trace's folder. What is wrong with the trace is a `BadInput`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.trace: Trace = open_trace(path)
        self._files = TraceFiles(self.trace.folder)
        self._state_contents: dict[int, Content] = {}
        """Those of the state that was copied last, by inode. Most are the next one's too, as hard links."""
        with ExitStack() as stack, self.trace.damage_as_bad_input:
            self.origin = self._read_origin()
            folder = os.open(self.trace.folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            with suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
            file = self._files.find(JOURNAL) or self._files.find(f"{_FOLDER}/{RECORDS}")
            self._lines = stack.enter_context(file.open("rb")) if file else None
            self.records = list(_records_in(self._lines)) if self._lines else []
            if len(self.records) < self.trace.external_records:
                raise ValueError(f"{_FOLDER}/{RECORDS} is missing or cut short")
            self.close = stack.pop_all().close
        self.calls = [each for each in self.records if each.kind == "call"]

    def refuse(self, why: str, what: str = "replayed or resumed") -> NoReturn:
        raise BadInput(f"{self.name} cannot be {what}: {why}")

    def _read_origin(self) -> Origin:
        trace, faults = self.trace, list[Finding]()
        if trace.state == "running":
            self.refuse("its run is still going on.")
        if trace.origin is None:
            self.refuse("it is too old, and does not hold its calls exactly. Run the workflow again.")
        if trace.outcome and trace.outcome.trace_error:
            self.refuse(f"it is incomplete. {trace.outcome.trace_error}")
        if (origin := parse(trace.origin, Origin, (), faults)) is None:
            raise ValueError(f"its origin: {faults[0].message}")
        return origin

    def lack(self, record: Record) -> str | None:
        """Why a record cannot be given back, if it cannot."""
        what = f"{record.tool} at {record.address}" if record.kind == "call" else f"its {record.kind}"
        if record.lost:
            return f"the call of {what} could not be stored: {record.lost}."
        if all(self._files.find(_asset_path(each)) for each in record.assets):
            return None
        if self.trace.thinned:
            return f"the arrays of {what} were thinned. To keep more, raise --trace-budget-gb."
        when = (
            "not yet written when the process died" if self.trace.state == "killed" else "not in its folder"
        )
        return f"the arrays of {what} were {when}."

    def _value(self, record: Record) -> Any:
        assert self._lines
        line = os.pread(self._lines.fileno(), record.line[1], record.line[0])
        return json.loads(split_line(without_filler(line))[1] or b"")  # orjson would round a long integer.

    def _asset(self, record: Record, place: int) -> Asset:
        entry = record.assets[place]
        return Asset(entry["name"], self._files.find(_asset_path(entry)))

    def _rebuilt(self, record: Record, stored: dict[str, Any]) -> Any:
        return rebuild(stored, lambda place: self._asset(record, place).load())

    def _stored_state(self, record: Record) -> Stored:
        stored: Stored = self._value(record)["state"]
        if why := stored.get("lost") or self.lack(attrs.evolve(record, kind="state", lost=None)):
            self.refuse(f"it lacks the connector's state, as {why.rstrip('.')}.", "resumed there")
        return stored

    def state(self, record: Record) -> Any:
        with self.trace.damage_as_bad_input:
            return self._rebuilt(record, self._stored_state(record))

    def state_to_copy(self, record: Record) -> tuple[Stored, list[Content]]:
        """As it is stored, for another trace."""
        earlier, self._state_contents, contents = self._state_contents, {}, list[Content]()

        def move(place: int) -> int:
            asset = self._asset(record, place)
            inode = asset.file.stat().st_ino if asset.file else 0
            contents.append(earlier.get(inode) or content_of(asset.name.partition("_")[2], asset.load()))
            self._state_contents[inode] = contents[-1]
            return len(contents) - 1

        with self.trace.damage_as_bad_input:
            return with_places(self._stored_state(record), move), contents

    def inputs(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Those that it holds, and why it lacks each of the others."""
        held, lacking = dict[str, Any](), dict[str, str]()
        with self.trace.damage_as_bad_input:
            for record in (each for each in self.records if each.kind == "inputs"):
                for name, stored in self._value(record):
                    try:
                        held |= {} if "lost" in stored else self._rebuilt(record, stored)
                    except BadInput:
                        stored["lost"] = "its arrays are gone"
                    lacking |= {name: stored["lost"]} if "lost" in stored else {}
        return held, lacking

    def call(self, record: Record) -> dict[str, Any]:
        values = self._value(record)
        call = {key: self._rebuilt(record, values[key]) for key in values.keys() - {"state"}}
        if not values["arguments"].get("summarised"):
            call["arguments"] = summarise(call["arguments"])
        return {**call, "tool": record.tool, "at": record.address, "cancelled": record.status == "cancelled"}

    def header(self, until: float | None) -> dict[str, Any]:
        """A cassette's. With `until`, for a run that goes on from that time."""
        header: dict[str, Any] = {"version": VERSION, "manifests": {}, "hints": {}, "misdeclared": []}
        ending = header["ending"] = dict[str, Any](cuts={})
        for record in self.records:
            if record.kind == "tools":
                fields = self._value(record)
                header["misdeclared"] += fields.pop("misdeclared", [])
                for key, more in fields.items():
                    header[key] |= more
            elif record.kind == "cuts" and (until is None or record.ended_at <= until):
                ending["cuts"] |= self._value(record)
                ending["workers"] = record.workers
            elif record.kind == "failure" and until is None:
                ending["failure"] = self._rebuilt(record, self._value(record))
                ending["interrupted"] = record.interrupted
        if self.trace.state == "killed" and until is None:
            ending["failure"] = Raised.of(TaskCancelled("The recorded run was killed here.")).to_data()
            ending["interrupted"] = True
        header["inputs"], header["lacking_inputs"] = self.inputs()
        return header


class Tape:
    """Some of a recording's calls, as a `CassetteReader`. It closes the recording."""

    def __init__(self, recording: Recording, calls: Sequence[Record], until: float | None = None) -> None:
        self.recording, self._calls, self.close = recording, calls, recording.close
        for record in calls:
            if why := recording.lack(record):
                recording.refuse(why, "replayed")
        with recording.trace.damage_as_bad_input:
            self.header = recording.header(until)
        numbers = {record: number for number, record in enumerate(recording.calls)}
        self._numbers = [numbers[record] for record in calls]

    def __len__(self) -> int:
        return len(self._calls)

    def read(self, number: int) -> dict[str, Any]:
        record = self._calls[number]
        after = -1 if record.after is None else bisect_right(self._numbers, record.after) - 1
        with self.recording.trace.damage_as_bad_input:
            return {**self.recording.call(record), "after": after}


def whole_tape(folder: Path) -> Tape:
    """A killed run's ends before the first call whose arrays had not reached the disk."""
    with ExitStack() as stack:
        recording = Recording(folder)
        stack.callback(recording.close)
        calls, trace = recording.calls, recording.trace
        if trace.state == "killed" and not trace.thinned:
            unwritten = (at for at, each in enumerate(calls) if not each.lost and recording.lack(each))
            calls = calls[: next(unwritten, None)]
        tape = Tape(recording, calls)
        stack.pop_all()
        return tape


def _asset_path(entry: dict[str, str]) -> str:
    return f"{_FOLDER}/{ASSETS}/{entry['name']}"


def _records_in(lines: BinaryIO) -> Iterator[Record]:
    offset = 0
    for line in lines:
        if line.startswith(EXTERNAL_LINE) and line.endswith(b"\n"):
            event, _ = split_line(without_filler(line))
            yield Record(ended_at=float(event["timestamp"]), line=(offset, len(line)), **event["detail"])
        offset += len(line)
