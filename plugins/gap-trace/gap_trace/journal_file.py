"""journal.jsonl as bytes. It always ends with a whole line, unless the process is killed as it writes."""

from __future__ import annotations

import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gap_core.secrets import Secrets
from gap_trace.scrubbing import blot_events

_BLOCK_BYTES = 2**18


class JournalFile:
    def __init__(self, path: Path) -> None:
        self.path, self._size = path, 0
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)  # This tells a reader that the run is alive.

    def _write_at(self, offset: int, lines: bytes) -> None:
        written = 0
        while written < len(lines):
            written += os.pwrite(self._descriptor, memoryview(lines)[written:], offset + written)

    def append(self, lines: bytes) -> None:
        try:
            self._write_at(self._size, lines)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise
        self._size += len(lines)

    def append_last(self, line: bytes) -> None:
        """On a full disk it takes the place of the lines before it. Without it, the run would seem killed."""
        try:
            self.append(line)
        except OSError:
            if self._size > len(line):
                with mmap.mmap(self._descriptor, self._size, access=mmap.ACCESS_READ) as lines:
                    self._size = lines.rfind(b"\n", 0, self._size - len(line)) + 1 or self._size
                self.append(line)
                os.ftruncate(self._descriptor, self._size)
            raise

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """The lines that are there now, many at a time, each block with its offset."""
        size = self._size
        with self.path.open("rb") as file:
            while (offset := file.tell()) < size and (block := file.read(min(_BLOCK_BYTES, size - offset))):
                yield offset, block if block.endswith(b"\n") else block + file.readline()

    def blot(self, secrets: Secrets) -> bool:
        """Overwrite secrets where they lie, so that neither appending nor a reader is disturbed. True if any was."""
        found = False
        for offset, block in self.blocks():
            if (blotted := blot_events(block, secrets)) != block:
                self._write_at(offset, blotted)
                found = True
        return found

    def close(self) -> None:
        # Closing alone would leave the lock with a forked child.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)
