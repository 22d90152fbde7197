"""Read messages from recordings and live streams, as dicts and arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

TF, TF_STATIC = "/tf", "/tf_static"
"""The streams of transforms. Each message holds only some links, so the last does not stand for the rest."""


class SourceKind(NamedTuple):
    """What the hook `gap_stream_sources` returns."""

    name: str
    """How messages describe the addresses that it takes."""
    accepts: Callable[[str], bool]
    open: str | Callable[..., Any]
    """A function from an address and the user's options to a `Source`, or its name as `module:function`."""
