"""Which calls must have come before which: all but those in branches that run side by side."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from gap_core.context import Branch, Frame


class Mark(NamedTuple):
    number: int = -1
    tool: str = ""
    at: str = ""


_NOTHING = Mark()


@attrs.define
class _Sequence:
    """The whole run, or one task of a parallel branch. Its own calls and its branches follow one another."""

    highest: Mark = _NOTHING
    fork: str | None = None
    """The name of the parallel branch that its latest call lay in."""
    highest_before_fork: Mark = _NOTHING


class Order:
    """One run's marks. The caller holds a lock."""

    def add(self, frame: Frame, mark: Mark) -> Mark:
        """Leave a mark, and return the highest that the graph, and not timing, puts before it."""
        before = _NOTHING
        for top, fork in _sequences_above(frame):
            sequence = top.state.get(self) or top.state.setdefault(self, _Sequence())
            if fork is None or sequence.fork != fork:
                sequence.fork, sequence.highest_before_fork = fork, sequence.highest
            before, sequence.highest = max(before, sequence.highest_before_fork), max(sequence.highest, mark)
        return before


def _sequences_above(frame: Frame) -> Iterator[tuple[Frame, str | None]]:
    """The top frame of each sequence that `frame` lies in, and the parallel branch in it that leads to `frame`."""
    fork = None
    for above in frame.lineage():
        if isinstance(above, Branch) and above.parallel:
            yield frame, fork
            fork = above.name
        frame = above
    yield frame, fork
