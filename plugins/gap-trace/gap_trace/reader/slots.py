"""What a visit saw and did, from those of its events that have a value."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from gap_trace.layout import ASSETS, JOURNAL, NODE_DATA, VALUE_FILES, Event
from gap_trace.model import Asset, Call, Details, Slot, StreamRead, Value, Visit
from gap_trace.reader.files import MAX_DEPTH, TraceFiles, parse_json, within_depth
from gap_trace.reader.history import History, failure_in, seconds_in

_OWN_SLOTS = {"inputs_recorded": "inputs", "request_recorded": "request", "output_recorded": "output"}


def slots_of(visit: Visit, events: list[Event], folder: str | None) -> dict[str, Slot]:
    slots: dict[str, Slot] = {}
    calls: dict[int, int] = {}
    reads = itertools.count()
    for event in events:
        kind = event["event_type"]
        if kind in _OWN_SLOTS:
            name = _OWN_SLOTS[kind]
        elif kind == "stream_read":
            name = f"reads.{next(reads)}"
        elif kind == "subcall_started":
            name = f"calls.{calls.setdefault(event['detail']['call'], len(calls))}.request"
        elif event["detail"]["call"] in calls:
            name = f"calls.{calls[event['detail']['call']]}.response"
        else:
            continue  # The call's start was lost.
        # GaP's files have no times.
        at = event["timestamp"] or (name == "output" and visit.finished_at) or visit.started_at
        slots[name] = Slot(visit, name, seconds_in(at), event, folder)
    return slots


def holds_asset(event: Event, kind: str) -> bool:
    assets = event["detail"].get("assets")
    return bool(assets) and any(Asset(asset["name"], None).kind == kind for asset in assets)


def digests_in(slot: Slot, kind: str, history: History) -> list[str | None]:
    """Those of its assets of one kind, with no reading of the value."""
    entries = slot.event["detail"].get("assets", ())
    return [_digest(entry, history) for entry in entries if Asset(entry["name"], None).kind == kind]


def _digest(entry: dict[str, Any], history: History) -> str | None:
    # Format 1 has the digest in the entry itself.
    digest = history.digests.get(str(entry["content"])) if "content" in entry else entry.get("digest")
    return None if digest is None else str(digest)


def value_in(slot: Slot, history: History, files: TraceFiles) -> Value | None:
    node = history.nodes[slot.visit.node]
    event, detail = slot.event, slot.event["detail"]
    if detail.get("recovery"):
        folder = f"{NODE_DATA}/{node.recovery_folder}"
    else:
        folder = slot.folder or files.visit_folder(node, slot.visit)
    if "folder" in detail:
        folder += f"/{detail['folder']}"
    file = f"{folder}/{VALUE_FILES[event['event_type']][0]}"
    text = (in_journal := files.journal_value(event)) or files.read(file)
    if not text:
        return None
    assets = [_asset(entry, folder, history, files) for entry in detail.get("assets", ())]
    data = parse_json(text, JOURNAL if in_journal else file)
    return Value(within_depth(data) if len(text) > MAX_DEPTH else data, tuple(assets))


def _asset(entry: dict[str, Any], folder: str, history: History, files: TraceFiles) -> Asset:
    file = files.find(f"{folder}/{ASSETS}/{entry['name']}")
    at = tuple(key if type(key) is int else str(key) for key in entry["at"]) if "at" in entry else None
    digest = _digest(entry, history)
    return Asset(str(entry["name"]), file, at, digest, thinned=file is None and digest in history.thinned)


def details_of(slots: dict[str, Slot], read: Callable[[Slot], Value | None]) -> Details:
    details = Details()
    for name, slot in slots.items():
        detail, value = slot.event["detail"], read(slot)
        at = slot.at if slot.event["timestamp"] else None
        match name.split("."):
            case ["inputs"]:
                details.inputs = value
            case ["output"]:
                details.output = value
            case ["request"]:
                details.tool, details.request = str(detail["tool"]), value
            case ["reads", _]:
                sampled_at = None if detail["sampled_at"] is None else seconds_in(detail["sampled_at"])
                details.stream_reads.append(
                    StreamRead(str(detail["stream"]), detail["read"], sampled_at, at, value)
                )
            case ["calls", _, "request"]:
                details.calls.append(Call(str(detail["tool"]), value, at, bool(detail["recovery"])))
            case ["calls", number, "response"]:
                call = details.calls[int(number)]
                call.response, call.finished_at = value, at
                call.error = failure_in(detail["error"]) if "error" in detail else None
    return details
