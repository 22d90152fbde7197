"""A trace as plain records. Times are epoch seconds, and every text is a user's: escape it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_trace.layout import Event


@attrs.frozen
class Failure:
    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


@attrs.frozen
class Route:
    """The lookup of a conditional edge. With no `target`, nothing matched, or GaP wrote the trace."""

    actual: Any
    expected: Any = None
    met: bool = True
    target: str | None = None


@attrs.frozen
class Note:
    """What a plugin added, such as a checkpoint's result or a server's output."""

    kind: str
    data: Any
    at: float


@attrs.frozen
class ChildRun:
    """A run that a node started."""

    workflow: str
    trace: str | None
    """Where it was traced, as the run wrote it down."""
    folder: Path | None
    """Its trace's folder, for `open_trace`, if that lies inside this trace."""


def is_failed_checkpoint(kind: str, data: Any) -> bool:
    """Whether a note of this kind and data tells of one."""
    is_checkpoint = kind == "checkpoint" and isinstance(data, dict)
    return is_checkpoint and not data.get("passed") and bool(data.get("evaluated", True))


@attrs.define(eq=False)
class Visit:
    id: int
    """Its number in this trace."""
    node: str
    """`close`, `grasp_sg.close` or `score#3`."""
    iteration: int
    """How many visits of this node began before."""
    address: str
    """The same on every run that takes the same route: `grasp@2/close@0`."""
    parent: int | None
    """The `id` of the visit that it ran inside: a subgraph's, or a Send's router's."""
    thread: int
    started_at: float
    finished_at: float | None = None
    status: str = "running"
    """`running`, `ok` or `error`. In a killed run, `running` marks where it died."""
    detached: bool = False
    """Whether it ran beside the super-steps, as a stream does."""
    route: Route | None = None
    error: Failure | None = None
    caught: bool = False
    """Whether a visit around it went on in spite of `error`, as `on_error` does."""
    notes: list[Note] = attrs.field(factory=list)

    @property
    def duration_s(self) -> float | None:
        return None if self.finished_at is None else self.finished_at - self.started_at


@attrs.define(eq=False)
class Node:
    name: str
    type: str
    script: str | None
    folder: str
    """Its folder's name under node_data/."""
    recovery_folder: str = ""
    source: str = ""
    """In a used workflow: where in the trace that one's `workflow.json` and scripts lie."""
    uses: str = ""
    """For a `workflow` node: the same of the workflow that it uses."""
    status: str = "pending"
    """That of its latest visit, or `pending` or `skipped`."""
    visits: list[Visit] = attrs.field(factory=list)
    end_status: str | None = None
    """`success` or `failure` for an end node, from format 2 on."""


@attrs.frozen
class Edge:
    source: str
    target: str
    when: str | None = None
    """The value that chooses it, if it is conditional."""


@attrs.frozen
class Outcome:
    success: bool
    exit_status: str | None
    error: Failure | None
    duration_s: float
    trace_error: str | None


@attrs.frozen
class Asset:
    name: str
    file: Path | None
    """Inside the trace's folder. None if it is not written yet, or was thinned or lost."""
    at: tuple[str | int, ...] | None = None
    """The keys and indices that lead to it in its value. GaP does not record them."""
    digest: str | None = None
    """Equal for equal arrays."""
    thinned: bool = False
    """Whether the run deleted its file to stay within the trace's budget, or to spare the disk."""

    @property
    def kind(self) -> str:
        """`rgb`, `mask`, `depth`, `cloud`, `array` or `bytes`."""
        return self.name.rpartition("_")[2].partition(".")[0]

    def load(self) -> Any:
        """Its array or bytes; for a cloud, a dict of `positions` and perhaps `colors`. It may raise `BadInput`."""
        from gap_trace.values.decoding import read_asset

        if self.file is None:
            why = ": it was thinned, to make room for newer ones" if self.thinned else ""
            raise BadInput(f"The trace does not hold {self.name}{why}.")
        return read_asset(self.file)


@attrs.frozen
class Value:
    data: Any
    """Strict JSON, in which a large array is a summary."""
    assets: tuple[Asset, ...] = ()


@attrs.define(eq=False)
class Slot:
    """Where one of a visit's values is, for `Trace.value` to read."""

    visit: Visit
    name: str
    """`inputs`, `request`, `output`, `calls.0.request`, `calls.0.response` or `reads.0`."""
    at: float
    event: Event = attrs.field(repr=False)
    folder: str | None = attrs.field(repr=False)


@attrs.define
class Call:
    tool: str
    request: Value | None
    started_at: float | None
    recovery: bool
    """Whether an end node made it, to leave the robot safe."""
    response: Value | None = None
    error: Failure | None = None
    finished_at: float | None = None


@attrs.frozen
class StreamRead:
    stream: str
    seq: int
    """How many reads its visit made before."""
    sampled_at: float | None
    read_at: float | None
    value: Value | None


@attrs.define
class Details:
    """What one visit saw and did. A value that the trace does not hold is None."""

    inputs: Value | None = None
    output: Value | None = None
    tool: str | None = None
    """The tool of a tool node, which got `request` and gave `output`."""
    request: Value | None = None
    calls: list[Call] = attrs.field(factory=list)
    stream_reads: list[StreamRead] = attrs.field(factory=list)
