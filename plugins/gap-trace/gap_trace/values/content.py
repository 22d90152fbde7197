"""The contents of assets, from the moment that they are copied until they are written."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gap_trace.layout import Keys

if TYPE_CHECKING:
    pass


@attrs.define(eq=False)
class Content:
    """What an asset's file will hold. The assets of several events may share one."""

    suffix: str
    """How the file's name ends: `rgb.png`, `depth.npy` and so on."""
    arrays: list[Any]
    number: int = attrs.field(factory=itertools.count().__next__)
    digest: str = ""
    is_counted: bool = False
    """Whether the backlog has counted its bytes, which it does for the first event alone."""


Snapshot = tuple[Any, Sequence[tuple[Keys, Content]]]
"""A value as it was at one moment: its JSON form, and its assets."""

Arrays = dict[int, tuple[Any, Any]]
"""From the `id` of the list or summary that stands for an array or bytes, to that stand-in and the original."""

Copies = dict[tuple[object, ...], tuple[Content, Any]]
"""Contents by the `id`s of their live arrays, which are held so that no other array can take such an `id`."""
