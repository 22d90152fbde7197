"""journal.jsonl as bytes. It always ends with a complete line, unless the process is killed as it writes."""

from __future__ import annotations

import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gap_core.values.secrets import Secrets
from gap_trace.writer.disk import Disk
from gap_trace.writer.scrubbing import scrub_events

_BLOCK_BYTES = 2**18


class JournalFile:
    def __init__(self, path: Path, disk: Disk) -> None:
        self.path, self.size, self._disk = path, 0, disk
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)  # This tells a reader that the run is alive.

    def _write_at(self, offset: int, lines: bytes) -> None:
        written = 0
        while written < len(lines):
            written += os.pwrite(self._descriptor, lines[written:], offset + written)

    def append(self, lines: bytes) -> None:
        self._disk.take(len(lines))
        self._append(lines)

    def _append(self, lines: bytes) -> None:
        try:
            self._write_at(self.size, lines)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.size)
            raise
        self.size += len(lines)

    def append_last(self, line: bytes) -> None:
        """On a full disk it takes the place of the lines before it. Without it, the run would seem killed."""
        try:
            self._append(line)
        except OSError:
            if self.size > len(line):
                with mmap.mmap(self._descriptor, self.size, access=mmap.ACCESS_READ) as lines:
                    self.size = lines.rfind(b"\n", 0, self.size - len(line)) + 1 or self.size
                self._append(line)
                os.ftruncate(self._descriptor, self.size)
            raise

    def blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """The lines between two offsets, many at a time, each block with its offset."""
        size = _BLOCK_BYTES
        while start < end and (read := os.pread(self._descriptor, min(size, end - start), start)):
            if block := read[: read.rfind(b"\n") + 1]:
                yield start, block
                start, size = start + len(block), _BLOCK_BYTES
            elif len(read) < size:
                return  # Another program has cut the file short.
            else:
                size *= 2

    def scrub(self, secrets: Secrets, size: int) -> bool:
        """Overwrite secrets where they lie, so that neither appending nor a reader is disturbed. True if any was."""
        found = False
        for offset, block in self.blocks(0, size):
            if (scrubbed := scrub_events(block, secrets)) != block:
                self._write_at(offset, scrubbed)
                found = True
        return found

    def close(self) -> None:
        # Closing alone would leave the lock with a forked child.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)
