"""A file that appears whole or not at all."""

from __future__ import annotations

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

_NAME = r"\.gap-[0-9a-f]{16}\.partial"


class Draft:
    """A hidden file in the cassette's folder. It is locked while in use, which tells it from a killed run's."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        _sweep(folder)
        while True:
            self.path = folder / f".gap-{os.urandom(8).hex()}.partial"
            self._file = self.path.open("xb")
            with suppress(OSError):  # Where a file system has no locks, nothing is swept either.
                fcntl.flock(self._file, fcntl.LOCK_EX)
            if self.path.exists():  # Another run's sweep may have come before the lock.
                return
            self._file.close()

    def publish(self, target: Path) -> None:
        os.fsync(self._file.fileno())
        self.path.replace(target)

    def close(self) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)


def _sweep(folder: Path) -> None:
    for path in folder.glob(".gap-*.partial"):
        if re.fullmatch(_NAME, path.name):
            with suppress(OSError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
