"""Containers for cassettes. What the records mean is gap-cassette's business."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import attrs


class CassetteWriter(Protocol):
    """Values are anything that `gap_core.codec` can encode. One thread uses a writer at a time."""

    def write(self, record: dict[str, Any]) -> None:
        """Append one call or stream read. It is encoded before this returns."""

    def close(self, header: dict[str, Any]) -> None:
        """Finish the file. The header (the version, the manifests) is whole only now."""


class CassetteReader(Protocol):
    """A damaged or foreign file raises `BadInput`, quickly and in bounded memory."""

    @property
    def header(self) -> dict[str, Any]: ...

    def records(self) -> Iterator[dict[str, Any]]:
        """The records, in the order that they were written."""

    def close(self) -> None: ...


@attrs.frozen
class ReplayTransport:
    name: str
    """The suffix of its files, such as `.mcap`."""
    writer: Callable[[Path], CassetteWriter]
    reader: Callable[[Path], CassetteReader]
