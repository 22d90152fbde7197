"""Playing a recording on its log time."""

from __future__ import annotations

import abc
import heapq
import math
import time as wall
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from gap_core.errors import BadInput, describe
from gap_core.options import checked_number
from gap_messages.message import ContextOnly, Decoder, Message, try_decode
from gap_messages.sources import Wanted

_LARGEST_TICK = 10_000
_IDLE_S = 1.0
_MAX_PAUSE_S = 60.0


class Record(NamedTuple):
    log_ns: int
    stream: str
    decode: Decoder
    payload: bytes


def merge_by_time(parts: Iterable[tuple[int, Iterator[Record]]]) -> Iterator[Record]:
    """Merge the sorted parts of a recording, given in order of their first log times.

    A part is not read before its time, so only the parts that overlap are in memory together.
    """
    heads: list[tuple[int, int, Record, Iterator[Record]]] = []

    def advance(number: int, part: Iterator[Record]) -> None:
        if record := next(part, None):
            heapq.heappush(heads, (record.log_ns, number, record, part))

    def take_before(end_ns: float) -> Iterator[Record]:
        while heads and heads[0][0] < end_ns:
            _, number, record, part = heapq.heappop(heads)
            yield record
            advance(number, part)

    for number, (first_ns, part) in enumerate(parts):
        yield from take_before(first_ns)
        advance(number, part)
    yield from take_before(math.inf)


class Recording(abc.ABC):
    """Plays as fast as the jobs go, or with `pace` as it was recorded, from `skip_s` after its first message."""

    live = False
    advice = ""
    """How to fix a file that cannot be read."""

    def __init__(self, address: str, *, skip_s: float = 0.0, pace: bool = False) -> None:
        self.path = Path(address)
        self.seen: Counter[str] = Counter()
        """Its streams, each with as many messages as the file says that it has."""
        self._skip_ns = round(min(checked_number("The time to skip", skip_s), 1e9) * 1e9)
        self._pace = pace
        if not self.path.exists():
            raise BadInput(f"There is no recording at {self.path}.")
        with self._reading(), ExitStack() as stack:
            self.first_ns = self.open(stack)
            self._stack = stack.pop_all()

    @abc.abstractmethod
    def open(self, stack: ExitStack) -> int | None:
        """Fill in `seen`, and return the log time of the first message, if there is one."""

    @abc.abstractmethod
    def records(self, streams: Collection[str]) -> Iterator[Record]:
        """The records of some of the streams in `seen`, in order of log time."""

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        ticks = self._ticks(wanted)
        yield from _paced(ticks) if self._pace else ticks

    def close(self) -> None:
        self._stack.close()

    def _ticks(self, wanted: Wanted) -> Iterator[list[Message]]:
        """One tick for each log time, so that a frame gets context of the same time that was written after it."""
        if not (counts := dict.fromkeys((wanted.context | wanted.data) & self.seen.keys(), 0)):
            return
        start_ns = (self.first_ns or 0) + self._skip_ns if self._skip_ns else 0
        tick: list[Message] = []
        tick_ns = None
        with self._reading():
            for log_ns, stream, decode, payload in self.records(counts.keys()):
                counts[stream] += 1
                if log_ns < start_ns and stream not in wanted.context:
                    continue
                if tick and (log_ns != tick_ns or len(tick) == _LARGEST_TICK):
                    yield tick
                    tick = []
                kind = ContextOnly if log_ns < start_ns else Message
                tick.append(kind(stream, log_ns / 10**9, *try_decode(decode, payload)))
                tick_ns = log_ns
        if tick:
            yield tick
        self._check_complete(counts)

    def _check_complete(self, counts: dict[str, int]) -> None:
        """A reader silently skips the messages that a damaged index leaves out."""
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
        except BadInput as fault:
            raise BadInput(f"In {self.path}, {stream!r} cannot be decoded. {fault}") from fault
        except Exception as fault:
            raise BadInput(
                f"In {self.path}, the schema of {stream!r} cannot be used ({describe(fault)!s:.200}). "
                "Record the stream again with a complete schema, or run the jobs without it."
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
    due, previous = 0.0, None
    for tick in ticks:
        if isinstance(tick[0], ContextOnly):  # It is from the skipped part.
            yield tick
            continue
        if previous is None:
            due = wall.monotonic()
        gap_s = 0.0 if previous is None else tick[0].time - previous
        previous = tick[0].time
        due += gap_s if gap_s <= _MAX_PAUSE_S else 0  # A bad timestamp must not stall the rest.
        if gap_s > _IDLE_S:
            yield []  # Frames that wait for context need not wait out the pause.
        wall.sleep(max(due - wall.monotonic(), 0))
        yield tick
