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
class _Strand:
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
        for top, fork in _strands_above(frame):
            strand = top.state.get(self) or top.state.setdefault(self, _Strand())
            if fork is None or strand.fork != fork:
                strand.fork, strand.highest_before_fork = fork, strand.highest
            before, strand.highest = max(before, strand.highest_before_fork), max(strand.highest, mark)
        return before


def _strands_above(frame: Frame) -> Iterator[tuple[Frame, str | None]]:
    """The top frame of each strand that a place lies in, and the parallel branch of that strand which leads to it."""
    fork = None
    for above in frame.lineage():
        if isinstance(above, Branch) and above.parallel:
            yield frame, fork
            fork = above.name
        frame = above
    yield frame, fork
