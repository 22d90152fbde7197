"""What the graph's threads hand to the writer. These are made for every event, so they are bare classes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from gap_core.model import Node
    from gap_trace.summary import NodeSummary, Registration


class Visit:
    """One visit of a node. The recorder makes it, and the writer's threads fill it in."""

    summary: NodeSummary | None = None
    iteration = 0
    in_events = folder = ""
    inputs: tuple[int, Value] | None = None
    """The `id` of the live inputs, and their record, until a tool node makes its call."""

    def __init__(self, visit_id: int, name: str, node: Node, started_at: float) -> None:
        self.id, self.name, self.node, self.started_at = visit_id, name, node, started_at
        self.calls = itertools.count()


class Blob:
    """The content of an asset: arrays until it is written, and after that the place of a file that holds it."""

    def __init__(self, ending: str, digest: str, arrays: list[Any]) -> None:
        self.ending, self.digest, self.arrays = ending, digest, arrays
        self.home: tuple[Visit, str] | None = None


class Asset(NamedTuple):
    name: str
    at: tuple[str | int, ...]
    """The keys and indices that lead to it in its value."""
    blob: Blob


Value = tuple[Any, Sequence[Asset]]
Record = tuple[str, Visit | None, float, dict[str, Any] | None, Value | None]
"""The event's type, its visit, its time, its detail and its value."""

Job = tuple[str, "Registration", Visit, dict[str, Any] | None, str | None, Sequence[Asset]]
"""A record as the journal passes it on: the type, the node, the visit, the detail, the JSON and the assets."""
