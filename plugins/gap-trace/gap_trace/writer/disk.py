"""Writing files without taking the disk's last gigabyte. Paths are strings: pathlib is slower than the disk."""

# ruff: noqa: PTH102, PTH103, PTH104, PTH108, PTH116, PTH123

from __future__ import annotations

import errno
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

RESERVE_BYTES = 2**30
"""What is left to other programs. Of a disk under twice this size, half is."""
BLOCK_BYTES = 4096
"""About what a folder, or the end of a file, takes."""
_RECHECK_BYTES = 2**20


class Disk:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = folder
        status = os.statvfs(folder)
        self.reserve = min(RESERVE_BYTES, status.f_blocks * status.f_frsize // 2)
        self._allowance = 0.0

    def room(self) -> float:
        """How many bytes are free beyond the reserve."""
        status = os.statvfs(self._folder)
        return status.f_bavail * status.f_frsize - self.reserve if status.f_blocks else math.inf

    def full(self, path: str | None = None) -> OSError:
        reason = f"its disk is full, but for the last {self.reserve >> 20:,} MiB, which a trace leaves free"
        return OSError(errno.ENOSPC, reason, path)

    def take(self, size: int, path: str | None = None) -> None:
        """Count bytes that are about to be written, or raise if they would come out of the reserve."""
        self._allowance -= size
        if self._allowance < 0:
            self._allowance = min(self.room() - size, _RECHECK_BYTES)
            if self._allowance < 0:
                raise self.full(path)

    def make_folder(self, path: str) -> None:
        self.take(BLOCK_BYTES, path)
        try:
            os.mkdir(path)
        except (FileNotFoundError, FileExistsError):
            os.makedirs(path, exist_ok=True)

    def write(self, path: str, data: bytes) -> None:
        self.take(len(data) + BLOCK_BYTES, path)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError:
            os.unlink(path)  # Half a value would read as damage.
            raise
        finally:
            os.close(descriptor)

    def link(self, source: str, target: str) -> int:
        """It returns how many bytes that took, which is none unless it had to copy."""
        try:
            os.link(source, target)
        except FileExistsError:
            raise
        except OSError:  # The disk has no hard links, or this file has all that it may.
            size = os.stat(source).st_size + BLOCK_BYTES
            self.take(size, target)
            shutil.copyfile(source, target)
            return size
        return 0

    def replace(self, path: os.PathLike[str], parts: Iterable[bytes]) -> None:
        with atomic_file(path) as file:
            for part in parts:
                self.take(len(part))
                file.write(part)


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Its name appears only once it is complete, for a reader that follows the run and after a kill."""
    unfinished = f"{os.fspath(path)}.part"
    try:
        with open(unfinished, "wb") as file:
            yield file
        os.rename(unfinished, path)
    except OSError as fault:
        with suppress(OSError):
            os.unlink(unfinished)
        # A failed write names no file, and numpy's gives no reason either.
        raise OSError(fault.errno, fault.strerror or "there is no room for it", os.fspath(path)) from fault
