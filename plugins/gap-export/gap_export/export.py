"""From a trace's folder to an MCAP file."""

from __future__ import annotations

import heapq
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import attrs
from mcap.writer import Writer

from gap_core.errors import BadInput
from gap_export import ros
from gap_export.clock import Clock
from gap_export.motion import step_messages
from gap_export.pictures import Pictures
from gap_export.visits import visit_messages
from gap_trace.reader import Trace, open_trace
from gap_trace.steps import Steps, control_steps

__all__ = ["Summary", "Topic", "export"]


@attrs.define
class Topic:
    type: str
    messages: int = 0


@attrs.define
class Summary:
    topics: dict[str, Topic] = attrs.field(factory=dict)
    duration_s: float = 0.0
    warnings: list[str] = attrs.field(factory=list)
    """What the file lacks, and why."""


def export(trace: str | os.PathLike[str], file: str | os.PathLike[str], *, force: bool = False) -> Summary:
    """Write a trace, with those of its child runs. The file appears only once it is complete."""
    path = Path(file)
    if path.suffix.lower() != ".mcap":
        raise BadInput(f"Cannot export to {path}. Give the trace first, and then a name that ends in .mcap.")
    if os.path.lexists(path) and not force:
        raise BadInput(f"{path} exists. Choose another name, or replace it with --force.")
    steps = {each: list(control_steps(each)) for each in _with_children(open_trace(trace))}
    traces, clock = list(steps), Clock(steps)
    pictures = Pictures(traces, clock)
    messages = heapq.merge(
        visit_messages(traces, clock), step_messages(clock), pictures.messages(), key=lambda each: each.at_ns
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".gap-export-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as stream:
                summary = _write(messages, stream)
            draft.replace(path)
    except OSError as fault:
        raise BadInput(f"Cannot write {path}: {fault.strerror}.") from fault
    summary.warnings = [*_gaps(traces[0], [each for own in steps.values() for each in own]), *pictures.gaps()]
    return summary


def _with_children(root: Trace) -> list[Trace]:
    traces = [root]
    for trace in traces:  # It grows as it is read.
        folders = (child.folder for visit in trace.visits for child in trace.child_runs(visit))
        traces += map(open_trace, dict.fromkeys(filter(None, folders)))
    return traces


def _write(messages: Iterable[ros.Message], stream: BinaryIO) -> Summary:
    writer, summary = Writer(stream), Summary()
    writer.start(profile="ros2", library="gap-export")
    schemas: dict[str, int] = {}
    channels: dict[str, int] = {}
    first_ns = None
    for message in messages:
        name, kind, at_ns = message.topic, message.type, message.at_ns
        if kind not in schemas:
            schemas[kind] = writer.register_schema(kind, "ros2msg", ros.definition(kind))
        if name not in channels:
            channels[name] = writer.register_channel(name, "cdr", schemas[kind])
            summary.topics[name] = Topic(kind)
        topic = summary.topics[name]
        writer.add_message(channels[name], at_ns, message.serialized(), at_ns, topic.messages)
        topic.messages += 1
        first_ns = first_ns or at_ns
        summary.duration_s = (at_ns - first_ns) / 1e9
    writer.finish()  # type: ignore[no-untyped-call]
    summary.topics = dict(sorted(summary.topics.items()))
    return summary


def _gaps(trace: Trace, steps: list[Steps]) -> Iterator[str]:
    if trace.state == "running":
        yield "The run is still going, so the file ends where it is now."
    elif trace.state == "killed":
        yield "The run was killed, so its last moments may be missing."
    elif trace.outcome and trace.outcome.trace_error:
        yield f"The trace is incomplete. {trace.outcome.trace_error}"
    if (trace.format_version or 0) < 2:
        yield "The trace is of an older kind, which has no control steps. Run the workflow again for those."
    elif not steps:
        yield "The trace has no control steps, as the run moved no arm, or was a replay."
    elif not all(steps):
        yield "The trace thinned its oldest control steps. A larger --trace-budget-gb keeps more."
