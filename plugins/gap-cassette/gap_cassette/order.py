"""Which calls must have come before which: all but those in branches that run side by side."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from gap_core.context import Frame


class Mark(NamedTuple):
    number: int = -1
    tool: str = ""
    at: str = ""


_NOTHING = Mark()


@attrs.define
class _Branch:
    """The whole run, or one branch of a fork. Its own calls and its forks follow one another."""

    highest: Mark = _NOTHING
    fork: weakref.ref[Frame] | None = None
    highest_before_fork: Mark = _NOTHING


class Order:
    """One run's marks. The caller holds a lock."""

    def __init__(self) -> None:
        self._branches = weakref.WeakKeyDictionary[Frame, _Branch]()

    def add(self, frame: Frame, mark: Mark) -> Mark:
        """Leave a mark, and return the highest that the graph, and not timing, puts before it."""
        before = _NOTHING
        for top, fork in _branches_above(frame):
            branch = self._branches.get(top) or self._branches.setdefault(top, _Branch())
            if fork is None or branch.fork is None or branch.fork() is not fork:
                branch.fork = weakref.ref(fork) if fork else None
                branch.highest_before_fork = branch.highest
            before, branch.highest = max(before, branch.highest_before_fork), max(branch.highest, mark)
        return before


def is_fork(frame: Frame) -> bool:
    return frame.parent is not None and frame.cancel_token is not frame.parent.cancel_token


def _branches_above(frame: Frame) -> Iterator[tuple[Frame, Frame | None]]:
    """The top frame of each branch that a place lies in, and the fork of that branch which leads down to it."""
    fork = None
    while parent := frame.parent:
        if is_fork(parent):
            yield frame, fork
            fork = parent
        frame = parent
    yield frame, fork
