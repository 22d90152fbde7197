"""Taking a cassette's calls in another order than it has them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator

from gap_cassette.cassette import Cassette
from gap_cassette.records import Call


class Queues:
    """A cassette's calls in one queue for each key. It reads only as far as it must, and holds no values."""

    def __init__(self, cassette: Cassette, key_of: Callable[[Call], Hashable]) -> None:
        self._cassette = cassette
        self._key_of = key_of
        self.last_taken = 0
        """The number of the call that was taken last."""
        self._unread = 0
        self._passed: dict[Hashable, deque[int]] = {}
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Call | None:
        with self._lock:
            if queue := self._passed.get(key):
                if len(queue) == 1:
                    del self._passed[key]
                self.last_taken = queue.popleft()
                return self._cassette.call(self.last_taken)
            while self._unread < len(self._cassette):
                call = self._cassette.call(self._unread)
                self._unread += 1
                if (found := self._key_of(call)) == key:
                    self.last_taken = self._unread - 1
                    return call
                self._passed.setdefault(found, deque()).append(self._unread - 1)
            return None

    def rest(self) -> Iterator[Call]:
        """The calls that were not taken, in the order of the recording."""
        with self._lock:
            passed = sorted(number for queue in self._passed.values() for number in queue)
        yield from map(self._cassette.call, passed)
        yield from map(self._cassette.call, range(self._unread, len(self._cassette)))
