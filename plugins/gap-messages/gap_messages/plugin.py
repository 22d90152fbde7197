"""The hook that this distribution defines, and its own sources."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from gap_core import hookimpl
from gap_core.hookspecs import hookspec
from gap_messages import SourceKind


@hookspec
@hookimpl
def gap_stream_sources() -> Iterable[SourceKind]:
    """Give the kinds of source that `gap jobs run --from` and `open_source` can open.

    Called once, as the plugin loads. An address that two kinds accept is an error that names both.
    """
    home = "gap_messages.sources"
    return [
        SourceKind(
            "an .mcap file", lambda address: address.lower().endswith(".mcap"), f"{home}.mcap:McapFile"
        ),
        SourceKind("a ROS 1 or 2 bag", _is_bag, f"{home}.bag:Bag"),
        SourceKind("zenoh:[ENDPOINTS]", _is_zenoh, f"{home}.zenoh:ZenohSource"),
        SourceKind("push: (from Python)", lambda address: address == "push:", f"{home}.push:open_push"),
    ]


def _is_bag(address: str) -> bool:
    return (
        address.endswith((".bag", ".db3", ".db3.zstd", ".mcap.zstd"))
        or Path(address, "metadata.yaml").is_file()
    )


def _is_zenoh(address: str) -> bool:
    return address.partition(":")[0] == "zenoh"
