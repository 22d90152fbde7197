"""The names of topics, services and actions, and what to say when one is not in the graph."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterable

from gap_core.findings import listing, nearest
from gap_ros2 import RosFault

_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def absolute(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise RosFault(f"{reprlib.repr(name)} is not a ROS name. Write one such as '/camera/image_raw'.")
    return "/" + name.removeprefix("/")


def advice_on_absent(name: str, known: Iterable[str]) -> str:
    domain = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    close = nearest(name, set(known) - {name}, cutoff=0.75)
    return f"Did you mean {close!r}?" if close else f"Check that it is running, with ROS_DOMAIN_ID {domain}."


def agreed_type(name: str, wanted: str | None, found: Iterable[str]) -> str:
    """The type to use for `name`, given those that the graph has for it."""
    found = sorted(set(found))
    if wanted and found and wanted not in found:
        raise RosFault(f"{name!r} has the type {listing(found)}, not {wanted!r}. Correct the type.")
    if not wanted and len(found) > 1:
        raise RosFault(f"{name!r} has several types: {listing(found)}. Give each its own name.")
    return wanted or found[0]
