"""Sparing a command the garbage collector while it reads traces."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A long trace is very many objects that all stay, which each collection would walk again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
