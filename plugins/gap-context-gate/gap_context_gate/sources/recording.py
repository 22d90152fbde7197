"""Playing a recording on its log time."""

from __future__ import annotations

import abc
import time as wall
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gap_context_gate.clock import MAX_STEP_S
from gap_context_gate.messages import ContextOnly, Message, decoded
from gap_context_gate.sources import Wanted
from gap_core.errors import BadInput, describe
from gap_core.options import checked_number

Record = tuple[int, str, Callable[[bytes], Any], bytes]
"""The log time in nanoseconds, the stream, its decoder and the payload."""

_LARGEST_TICK = 10_000
_LAST_NS = 2**63 - 1


class Recording(abc.ABC):
    """Plays as fast as the jobs go, or with `pace` as it was recorded, from `skip_s` after its first message."""

    live = False
    advice = ""
    """How to mend a file that cannot be read."""

    def __init__(self, address: str, *, skip_s: float = 0.0, pace: bool = False) -> None:
        self.path = Path(address)
        self.seen: Counter[str] = Counter()
        """Its streams, each with as many messages as the file says that it has."""
        self._skip_ns = round(min(checked_number("The time to skip", skip_s), 1e9) * 1e9)
        self._pace = pace
        if not self.path.exists():
            raise BadInput(f"There is no recording at {self.path}.")
        with self._reading(), ExitStack() as stack:
            self._first_ns = self.open(stack)
            self._stack = stack.pop_all()

    @abc.abstractmethod
    def open(self, stack: ExitStack) -> int:
        """Fill in `seen`, and return the log time of the first message."""

    @abc.abstractmethod
    def records(self, streams: Collection[str], start_ns: int, end_ns: int) -> Iterator[Record]:
        """The records of some of the streams in `seen`, in order of log time, without those at `end_ns`."""

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        start_ns = self._first_ns + self._skip_ns if self._skip_ns else 0
        if start_ns:
            for tick in self._ticks(wanted.context, 0, start_ns):
                yield [ContextOnly(each.stream, each.time, each.value) for each in tick]
        ticks = self._ticks(wanted.context | wanted.data, start_ns, _LAST_NS)
        yield from _paced(ticks) if self._pace else ticks

    def close(self) -> None:
        self._stack.close()

    def _ticks(self, streams: frozenset[str], start_ns: int, end_ns: int) -> Iterator[list[Message]]:
        """One for each log time, so that a frame has the context of its own instant, in whichever order written."""
        if not (counts := dict.fromkeys(streams & self.seen.keys(), 0)):
            return
        tick: list[Message] = []
        tick_ns = None
        with self._reading():
            for log_ns, stream, decode, payload in self.records(counts.keys(), start_ns, end_ns):
                if tick and (log_ns != tick_ns or len(tick) == _LARGEST_TICK):
                    yield tick
                    tick = []
                tick.append(Message(stream, log_ns / 10**9, decoded(decode, payload)))
                tick_ns = log_ns
                counts[stream] += 1
        if tick:
            yield tick
        if not self._skip_ns:
            self._check_whole(counts)

    def _check_whole(self, counts: dict[str, int]) -> None:
        """A reader passes in silence over what a damaged index hides."""
        for stream, count in sorted(counts.items()):
            if count < self.seen[stream]:
                raise BadInput(
                    f"{self.path} lists {self.seen[stream]} messages on {stream!r}, "
                    f"but only {count} could be read. {self.advice}"
                )

    @contextmanager
    def reading_schema(self, stream: str) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            raise BadInput(
                f"In {self.path}, the schema of {stream!r} cannot be used ({describe(fault)!s:.200}). "
                "Record the stream again with a whole schema, or run the jobs without it."
            ) from fault

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except Exception as fault:  # The libraries raise whatever a damaged file leads them to.
            raise BadInput(f"Cannot read {self.path} ({describe(fault)}). {self.advice}") from fault


def _paced(ticks: Iterator[list[Message]]) -> Iterator[list[Message]]:
    due, previous = wall.monotonic(), None
    for tick in ticks:
        gap_s = 0.0 if previous is None else tick[0].time - previous
        previous = tick[0].time
        due += gap_s if gap_s <= MAX_STEP_S else 0  # A wild timestamp must not stall the rest.
        wall.sleep(max(due - wall.monotonic(), 0))
        yield tick
