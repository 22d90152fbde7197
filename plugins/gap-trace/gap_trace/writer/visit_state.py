"""What the trace keeps in the `state` of a running visit."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from gap_core.context import Frame, NodeContext
from gap_trace.layout import Event
from gap_trace.values.content import Snapshot

if TYPE_CHECKING:
    from gap_trace.values.snapshot import Snapshotter


@attrs.define(eq=False)
class Visit:
    keys: Event
    """What each of its events has: `visit`, `node_name` and `iteration`."""
    call_numbers: Iterator[int] = attrs.field(factory=itertools.count)
    note_numbers: Iterator[int] = attrs.field(factory=itertools.count)
    inputs: Snapshot | None = None
    """Kept until a tool node makes its call."""
    request: tuple[str, Snapshot] | None = None
    """The tool and the arguments of the call that is being made."""
    answered: Snapshotter | None = None
    """The snapshotter of an external call's result, to reuse for the event that holds the same value."""


def visit_at(frame: Frame | None) -> Visit | None:
    while frame is not None and not isinstance(frame, NodeContext):
        frame = frame.parent
    return frame.state.get(Visit) if frame else None
