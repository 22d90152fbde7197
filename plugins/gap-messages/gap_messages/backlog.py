"""A queue that drops its oldest items to stay within a count and a size."""

from __future__ import annotations

from collections import deque
from typing import Any, Generic, TypeVar

MAX_MESSAGES = 10_000
MAX_BYTES = 64 * 2**20

_T = TypeVar("_T")


class Backlog(Generic[_T]):
    def __init__(self) -> None:
        self._items: deque[tuple[_T, int]] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._items)

    def append(self, item: _T, value: Any) -> list[_T]:
        """Add an item that holds `value`, and return the older ones that were dropped to make room."""
        size, dropped = _bytes_in(value), []
        while self._items and (len(self._items) >= MAX_MESSAGES or self._bytes + size > MAX_BYTES):
            dropped.append(self.popleft())
        self._items.append((item, size))
        self._bytes += size
        return dropped

    def popleft(self) -> _T:
        item, size = self._items.popleft()
        self._bytes -= size
        return item

    def take_all(self) -> list[_T]:
        return [self.popleft() for _ in range(len(self._items))]


def _bytes_in(value: Any, depth: int = 4) -> int:
    """An estimate: a list is judged by its first item."""
    if isinstance(value, dict) and depth:
        return sum(_bytes_in(item, depth - 1) for item in value.values())
    if isinstance(value, list | tuple) and value and depth:
        return len(value) * _bytes_in(value[0], depth - 1)
    return len(value) if isinstance(value, bytes | bytearray | str) else getattr(value, "nbytes", 32)
