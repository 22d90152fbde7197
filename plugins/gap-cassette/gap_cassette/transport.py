"""What gap-cassette asks of the writer and the reader that a `ReplayTransport` opens."""

from typing import Any, Protocol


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
