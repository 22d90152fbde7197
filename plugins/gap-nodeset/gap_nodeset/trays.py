"""Memory that a parent and its child share, through which arrays pass in half the time that a socket takes."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

TRAY_BYTES = 8 << 20


@contextmanager
def new_trays() -> Iterator[list[int]]:
    """The descriptors for one connection's `Trays`: none where the system has no such memory to give, as on macOS."""
    with ExitStack() as opened:
        descriptors = []
        with suppress(AttributeError, OSError):
            opened.callback(os.close, memory := os.memfd_create("gap-nodeset"))
            os.ftruncate(memory, 2 * TRAY_BYTES)
            descriptors.append(memory)
        yield descriptors


class Trays:
    """One for each direction. Only the pages that are used cost memory."""

    def __init__(self, descriptor: int, *, parent: bool) -> None:
        memory = memoryview(mmap.mmap(descriptor, 2 * TRAY_BYTES))
        first, second = memory[:TRAY_BYTES], memory[TRAY_BYTES:]
        self._out, self._in = (first, second) if parent else (second, first)
        self.out_is_free = True
        """A peer speaks only once it has read all that we sent, so each message from it frees the tray."""

    def put(self, buffers: Sequence[bytes | memoryview]) -> bool:
        """Lay the buffers end to end, if there is room."""
        if not self.out_is_free or sum(map(len, buffers)) > TRAY_BYTES:
            return False
        self.out_is_free, start = False, 0
        for buffer in buffers:
            self._out[start : start + len(buffer)] = buffer
            start += len(buffer)
        return True

    def take(self, buffers: Sequence[memoryview]) -> None:
        """Fill the buffers with what the peer has put."""
        start = 0
        for buffer in buffers:
            buffer[:] = self._in[start : start + len(buffer)]
            start += len(buffer)
