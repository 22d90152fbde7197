"""Opening the `.npz` files of items and views."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from numpy.lib.npyio import NpzFile

from gap_core.errors import BadInput


@contextmanager
def opened_npz(file: str | os.PathLike[str], advice: str) -> Iterator[NpzFile]:
    """Whatever goes wrong in the block is put down to the file."""
    try:
        with Path(file).open("rb") as stream, NpzFile(stream, allow_pickle=False) as stored:
            yield stored
    except BadInput:
        raise
    except Exception as fault:  # zipfile, zlib and numpy raise a dozen kinds between them.
        why = getattr(fault, "strerror", None) or "It is damaged, or was not written by `gap teach`"
        raise BadInput(f"Cannot read {file}: {why}. {advice}") from fault
