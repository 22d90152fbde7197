"""Read messages from recordings and live streams, as dicts and arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple


class SourceKind(NamedTuple):
    """What the hook `gap_stream_sources` returns."""

    name: str
    """How messages describe the addresses that it takes."""
    accepts: Callable[[str], bool]
    open: str | Callable[..., Any]
    """A function from an address and the user's options to a `Source`, or its name as `module:function`."""
