"""What the graph's threads hand to the writer. These are made for every event, so they are bare classes."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

if TYPE_CHECKING:
    from gap_core.context import NodeContext
    from gap_trace.summary import Registration

Keys = tuple[str | int, ...]
"""The keys and indices that lead to a part of a value."""


class Visit:
    """One visit of a node. The recorder makes it, and the writer's threads fill it in."""

    registration: Registration
    iteration = 0
    in_events = ""
    status = "running"
    finished_ns = 0
    error_json = "null"
    has_inputs = has_output = "false"
    assets: tuple[str, ...] = ()
    folder = ""
    inputs: tuple[int, Any, Sequence[Found]] | None = None
    """The `id` of the live inputs, and their record, until a tool node makes its call."""

    def __init__(self, visit_id: int, ctx: NodeContext, parent: Visit | None) -> None:
        self.id, self.name, self.node = visit_id, ctx.node_id, ctx.node
        self.address, self.detached, self.parent_id = ctx.address, ctx.detached, parent and parent.id
        self.thread, self.started_ns = threading.current_thread().native_id, time.time_ns()

    def next_call(self) -> int:
        """Number a `ctx.tool` call, from any thread. Most visits make none, and need no counter."""
        number: int = next(vars(self).setdefault("_calls", itertools.count()))
        return number


class Blob:
    """The content of an asset: arrays until it is written, and after that the place of a file that holds it."""

    digest = ""
    home: tuple[Visit, str] | None = None
    original: Blob | None = None
    """An earlier one with the same content, which stands for it."""

    def __init__(self, ending: str, arrays: list[Any]) -> None:
        self.ending, self.arrays = ending, arrays


class Asset(NamedTuple):
    name: str
    at: Keys
    blob: Blob


Found = tuple[Keys, Blob]
"""An asset before it is named."""

Seen = dict[tuple[object, ...], tuple[Blob, Any]]
"""Blobs by the identity of the live arrays, which are held so that no other can take their place."""

Record = tuple[str, Visit | None, int, dict[str, Any] | None, Any, Sequence[Found] | None]
"""An event's type, visit, time in nanoseconds, detail and value, and the value's assets: None if it has no value."""

Job = tuple[str, Visit, dict[str, Any] | None, str | None, Sequence[Asset]]
"""A record as the journal passes it on: the type, the visit, the detail, the JSON and the assets."""

RECORD_FIELDS, JOB_FIELDS = len(get_args(Record)), len(get_args(Job))
