"""Containers for cassettes. What the records mean is gap-cassette's business."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import attrs

__all__ = ["CassetteReader", "CassetteWriter", "ReplayTransport"]


class CassetteWriter(Protocol):
    """Values are anything that `gap_codec` can encode. One thread uses a writer at a time."""

    def write(self, record: dict[str, Any]) -> None:
        """Append one call. It is encoded before this returns."""

    def finish(self, header: dict[str, Any]) -> None:
        """Complete the file. The header (the version, the manifests) is complete only now."""

    def close(self) -> None:
        """Let go of the file, finished or not."""


class CassetteReader(Protocol):
    """One thread uses a reader at a time.

    Opening a damaged or foreign file raises any `Exception` that says why, quickly and in bounded memory.
    """

    @property
    def header(self) -> dict[str, Any]: ...

    def __len__(self) -> int: ...

    def read(self, number: int) -> Any:
        """A fresh copy of a record, counting from 0. They are asked for mostly, but not only, in order."""

    def close(self) -> None: ...


@attrs.frozen
class ReplayTransport:
    name: str
    """The suffix of its files, such as `.mcap`."""
    writer: Callable[[Path], CassetteWriter]
    """Writes into the empty file at that path, which is renamed once it is complete."""
    reader: Callable[[Path], CassetteReader]
    is_foreign: Callable[[Path], bool] = lambda path: False
    """Whether a file holds other data under the same suffix, so that no recording may replace it."""
