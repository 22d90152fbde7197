"""Reading either kind of stream: through the layers, so that a cassette holds it, and into the trace."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from gap_core.context import Frame, NodeContext
from gap_core.events import StreamRead
from gap_streaming.slot import Sample


class _Visit:
    def __init__(self) -> None:
        self.numbers: Iterator[int] = itertools.count()
        self.pinned: dict[Stream, Sample] = {}


def _visit_of(frame: Frame) -> _Visit:
    visit: _Visit = frame.state.get(_Visit) or frame.state.setdefault(_Visit, _Visit())
    return visit


class Stream:
    """A stream of one executor. `sample(ctx, timeout_s)` finds the slot of the run that is reading."""

    def __init__(self, name: str, sample: Callable[..., Sample], contact: str = "") -> None:
        self._name, self._contact, self._sample = name, f"stream:{contact or name}", sample

    def read(self, frame: Frame, timeout_s: float | None) -> Sample:
        frame.cancel_token.raise_if_set()
        sample: Sample = frame.contact(self._contact, self._sample, timeout_s=timeout_s)
        # A subgraph binds its outputs from its scope, which lies inside the visit that calls it.
        ctx = frame if isinstance(frame, NodeContext) else frame.parent
        if frame.run.sinks and isinstance(ctx, NodeContext):
            seq = next(_visit_of(ctx).numbers)
            ctx.run.emit(StreamRead(ctx, self._name, seq, sample["value"], sample["sampled_at"]))
        return sample

    def read_once(self, frame: Frame, timeout_s: float) -> Sample:
        """For references: all those of one visit get the same snapshot, so that an image and its depth agree."""
        pinned = _visit_of(frame).pinned
        if self not in pinned:
            pinned[self] = self.read(frame, timeout_s)
        return pinned[self]
