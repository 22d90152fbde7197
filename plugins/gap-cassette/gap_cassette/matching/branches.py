"""The progress of branches that are cancelled at a moment that timing decides: by a failure, a choice or a deadline."""

from __future__ import annotations

import threading
from collections.abc import Iterator

import attrs

from gap_cassette.records import Cut
from gap_core.context import Branch, ExecutionResult, Frame


@attrs.define(eq=False)
class BranchProgress:
    name: str
    calls: int = 0
    finished: set[str] = attrs.field(factory=set)
    cut: Cut | None = None


class BranchTracker:
    """A sink that keeps the progress of the branches that it follows in their `state`."""

    def __init__(self) -> None:
        self._changed = threading.Condition()

    def _branches(self, frame: Frame) -> Iterator[tuple[Branch, BranchProgress]]:
        for above in frame.lineage():
            if isinstance(above, Branch) and self in above.state:
                yield above, above.state[self]

    def count_call(self, frame: Frame) -> None:
        with self._changed:
            for _, progress in self._branches(frame):
                progress.calls += 1
            self._changed.notify_all()

    def close(self, result: ExecutionResult) -> None:
        pass
