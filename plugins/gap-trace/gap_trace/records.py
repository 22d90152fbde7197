"""What the recorder and the writer share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gap_core.context import Frame, NodeContext

if TYPE_CHECKING:
    from gap_trace.snapshot import Snapshotter

Event = dict[str, Any]
"""A line of the journal. It has the keys of an event in dag_trace.json, less those that can be worked out."""

Keys = tuple[str | int, ...]
"""The keys and indices that lead to a part of a value."""


@attrs.define(eq=False)
class Content:
    """What an asset's file will hold. The assets of several events may share one."""

    suffix: str
    """How the file's name ends: `rgb.png`, `depth.npy` and so on."""
    arrays: list[Any]
    number: int = attrs.field(factory=itertools.count().__next__)
    digest: str = ""
    is_counted: bool = False
    """Whether the backlog has counted its bytes, which it does for the first event alone."""


Snapshot = tuple[Any, Sequence[tuple[Keys, Content]]]
"""A value as it was at one moment: its JSON form, and its assets."""

Arrays = dict[int, tuple[Any, Any]]
"""From the `id` of the list or summary that stands for an array or bytes, to that stand-in and the original."""

Copies = dict[tuple[object, ...], tuple[Content, Any]]
"""Contents by the `id`s of their live arrays, which are held so that no other array can take such an `id`."""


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
    """What has just gone through an external call's result. No user's code runs before the event that has it."""


def visit_at(frame: Frame | None) -> Visit | None:
    while frame is not None and not isinstance(frame, NodeContext):
        frame = frame.parent
    return frame.state.get(Visit) if frame else None
