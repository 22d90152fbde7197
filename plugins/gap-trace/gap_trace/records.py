"""What the graph's threads hand to the writer. These are made for every event, so they are bare classes."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from gap_core.model import Node
    from gap_trace.summary import Registration


class Visit:
    """One visit of a node. The recorder makes it, and the writer's threads fill it in."""

    registration: Registration
    iteration = 0
    in_events = folder = ""
    status = "running"
    finished_ns = 0
    error_json = "null"
    has_inputs = has_output = "false"
    assets: tuple[str, ...] = ()
    inputs: tuple[int, Value] | None = None
    """The `id` of the live inputs, and their record, until a tool node makes its call."""

    def __init__(self, visit_id: int, name: str, node: Node, started_ns: int) -> None:
        self.id, self.name, self.node, self.started_ns = visit_id, name, node, started_ns

    def next_call(self) -> int:
        """Number a `ctx.tool` call, from any thread. Most visits make none, and need no counter."""
        number: int = next(vars(self).setdefault("_calls", itertools.count()))
        return number


class Blob:
    """The content of an asset: arrays until it is written, and after that the place of a file that holds it."""

    def __init__(self, ending: str, arrays: list[Any], digest: str | None) -> None:
        self.ending, self.arrays, self._digest = ending, arrays, digest
        self.home: tuple[Visit, str] | None = None
        self._hashing = threading.Lock()

    @property
    def is_held(self) -> bool:
        return bool(self.arrays or self.home)

    @property
    def digest(self) -> str:
        """The journal asks for it before the arrays are written and their memory is used again."""
        with self._hashing:
            self._digest = self._digest or digest_of(self.arrays)
            return self._digest


def digest_of(arrays: list[Any]) -> str:
    import xxhash

    hasher = xxhash.xxh3_128()
    for array in arrays:
        hasher.update(f"{array.shape}{array.dtype.str}".encode())
        hasher.update(array.view("uint8").data)
    return hasher.hexdigest()


class Asset(NamedTuple):
    name: str
    at: tuple[str | int, ...]
    """The keys and indices that lead to it in its value."""
    blob: Blob


Found = tuple[str, tuple[str | int, ...], Blob]
"""An asset before it is named: its name's part after the prefix, and its `at` and `blob`."""

Seen = dict[tuple[Any, ...], tuple[Blob, Any]]
"""Blobs by the identity of the live arrays, which are held so that no other can take their place."""

Value = tuple[Any, Sequence[Found]]
Record = tuple[str, Visit | None, int, Any, Value | None]
"""The event's type, its visit, its time in nanoseconds, its detail and its value.

A detail is a dict or None, but for `node_started` the address, the parent's id, the thread and whether it is detached.
"""

Job = tuple[str, Visit, dict[str, Any] | None, str | None, Sequence[Asset]]
"""A record as the journal passes it on: the type, the visit, the detail, the JSON and the assets."""
