"""Containers for cassettes. What the records mean is gap-cassette's business."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import attrs

__all__ = ["ReplayTransport"]


@attrs.frozen
class ReplayTransport:
    """`gap_cassette.transport` has the methods that its writer and its reader need."""

    FOLDER: ClassVar[str] = "folder"
    """The name of the one that reads a trace's folder."""

    name: str
    """The suffix of its files, such as `.mcap`."""
    writer: Callable[[Path], Any]
    """Writes into the empty file at that path, which is renamed once it is complete."""
    reader: Callable[[Path], Any]
    is_foreign: Callable[[Path], bool] = lambda path: False
    """Whether a file holds other data under the same suffix, so that no recording may replace it."""
