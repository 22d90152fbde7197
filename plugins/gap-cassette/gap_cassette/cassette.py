"""Reading a cassette, whatever its container and version."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from gap_cassette.containers import agentcanvas
from gap_cassette.records import VERSION, Call, Header
from gap_cassette.transport import CassetteReader
from gap_core.api import Plugins, load_plugins, parse
from gap_core.errors import BadInput, describe
from gap_core.findings import Finding, listing
from gap_core.replay import ReplayTransport

_T = TypeVar("_T")


def transport_for(path: Path, plugins: Plugins) -> ReplayTransport:
    suffix = path.suffix.lower()
    if suffix not in plugins.transports:
        suffixes = listing(name for name in plugins.transports if name != ReplayTransport.FOLDER)
        raise BadInput(f"{path} is no name for a cassette. End it in one of {suffixes}.")
    return plugins.transports[suffix]


class Cassette:
    """An open cassette: its `header`, and its calls by number or in turn. Any thread may read it.

    `path` may be a trace's folder too. All that is wrong with the file is a `BadInput` that names it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        plugins: Plugins | None = None,
        reader: CassetteReader | None = None,
    ) -> None:
        self.path = Path(path)
        self.is_trace = os.path.isdir(self.path)  # noqa: PTH112 - `Path.is_dir` can raise
        self._lock = threading.Lock()
        self._reader = self._open(plugins or load_plugins()) if reader is None else reader
        try:
            self.header = self._read_header(self._reader.header)
        except Exception as fault:
            self.close()
            raise self._refusal(fault) from fault

    def _open(self, plugins: Plugins) -> CassetteReader:
        if self.is_trace and ReplayTransport.FOLDER not in plugins.transports:
            raise BadInput(f"Nothing can read {self.path} as a trace. {plugins.why_absent('trace')}")
        if self.is_trace:
            transport = plugins.transports[ReplayTransport.FOLDER]
        elif not self.path.suffix and not os.path.lexists(self.path):
            raise BadInput(f"There is no {self.path}. Give a trace's folder, or a cassette such as run.mcap.")
        elif (transport := transport_for(self.path, plugins)) and not os.path.isfile(self.path):  # noqa: PTH113
            raise BadInput(
                f"There is no cassette {self.path}. Make it with --record {self.path}, or record=."
            )
        try:
            reader: CassetteReader = transport.reader(self.path)
        except Exception as fault:
            raise self._refusal(fault) from fault
        return reader

    def _read_header(self, stored: dict[str, Any]) -> Header:
        version = stored["version"]
        if version == agentcanvas.VERSION:
            return _structure(agentcanvas.header_of(stored), Header)
        if version > VERSION:
            raise BadInput(
                f"The cassette {self.path} has version {version}, and this gap reads up to {VERSION}. "
                "Upgrade gap, or record it again."
            )
        if version not in range(agentcanvas.VERSION, VERSION + 1):
            raise ValueError(f"there is no version {version}")
        return _structure(stored, Header)

    def _refusal(self, fault: Exception) -> BadInput:
        if isinstance(fault, BadInput):
            return BadInput(str(fault))
        if isinstance(fault, OSError) and fault.strerror:  # The file may be intact.
            return BadInput(f"Cannot read the cassette {self.path}: {fault.strerror}.")
        reason = str(fault) if type(fault) is ValueError else describe(fault)
        return BadInput(
            f"The cassette {self.path} cannot be read: {reason[:300].rstrip('.')}. Restore it, or record it again."
        )

    @property
    def has_addresses(self) -> bool:
        """Whether its calls say where they were made, and with which arguments."""
        return self.header.version != agentcanvas.VERSION

    def __len__(self) -> int:
        return len(self._reader)

    def __iter__(self) -> Iterator[Call]:
        return map(self.call, range(len(self)))

    def call(self, number: int) -> Call:
        try:
            with self._lock:
                stored = self._reader.read(number)
            call = _structure(stored, Call) if self.has_addresses else agentcanvas.call_of(stored)
            if call.tool not in self.header.manifests:
                raise ValueError(f"it has a call of {call.tool!r}, but no manifest of it")
        except Exception as fault:
            raise self._refusal(fault) from fault
        return call

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Cassette:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _structure(stored: Any, record: type[_T]) -> _T:
    faults: list[Finding] = []
    structured = parse(stored, record, (), faults)
    if structured is None:
        raise ValueError(f"at {faults[0].path} of a {record.__name__.lower()}: {faults[0].message}")
    return structured
