"""Keeping descriptors out of the processes that a user's code forks, as `multiprocessing` does."""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import suppress
from typing import Protocol, TypeVar


class _File(Protocol):
    def fileno(self) -> int: ...


_F = TypeVar("_F", bound=_File)

FORK_LOCK = threading.RLock()
"""No other thread forks while this is held."""
_private = weakref.WeakSet[_File]()


def close_in_forks(file: _F) -> _F:
    """Return a file or socket that no fork of this process can use or hold open."""
    with FORK_LOCK:
        _private.add(file)
    return file


def _close_private_files() -> None:
    # Each descriptor is replaced, not closed, as its object will still close that number later.
    null = os.open(os.devnull, os.O_RDWR)
    for file in _private:
        with suppress(OSError, ValueError):  # It is closed already.
            os.dup2(null, file.fileno(), inheritable=False)
    os.close(null)
    _private.clear()
    FORK_LOCK.release()


os.register_at_fork(
    before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=_close_private_files
)
