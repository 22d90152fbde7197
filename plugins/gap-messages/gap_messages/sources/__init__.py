"""Where messages come from."""

from __future__ import annotations

import inspect
import os
import pkgutil
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from gap_core.api import load_plugins
from gap_core.errors import BadInput
from gap_messages.message import Message


class Wanted(NamedTuple):
    """The streams that the jobs read. A source may leave out all others."""

    data: frozenset[str]
    context: frozenset[str]
    """For these, a value from before the source's start is wanted too."""


class Source(Protocol):
    live: bool
    """Whether it goes on regardless of the jobs, so that a slow job must drop messages."""

    @property
    def seen(self) -> Collection[str]:
        """The names of the streams that it is known to have."""

    def batches(self, wanted: Wanted) -> Iterator[list[Message]]:
        """Yield ticks until the source ends. An empty one says that it is idle: a live source gives 10 a second."""

    def close(self) -> None: ...


def open_source(address: str | os.PathLike[str], *, plugins: Iterable[object] = (), **options: Any) -> Source:
    """Open a recording, `zenoh:`, `push:` or a plugin's address. A recording takes `skip_s` and `pace`."""
    address, loaded = os.fspath(address), load_plugins(plugins)
    kinds = loaded.given("gap_stream_sources")
    accepting = [(plugin, kind) for plugin, kind in kinds if kind.accepts(address)]
    if not accepting:
        known = "; ".join(kind.name for _, kind in kinds)
        raise BadInput(f"{address!r} is not a source. Give one of: {known}.{loaded.failures_note()}")
    if len(accepting) > 1:
        rivals = " and as ".join(f"{kind.name} (plugin {plugin!r})" for plugin, kind in accepting)
        raise BadInput(f"{address!r} can be read as {rivals}. Rename it, or use GAP_DISABLE_PLUGINS.")
    kind = accepting[0][1]
    opener = pkgutil.resolve_name(kind.open) if isinstance(kind.open, str) else kind.open
    try:
        inspect.signature(opener).bind(address, **options)
    except TypeError as fault:
        raise BadInput(f"The source {address!r} {fault}. Leave that option out.") from None
    source: Source = opener(address, **options)
    return source
