"""How large a cassette may be. Writers check what readers do, so that nothing is saved that cannot be read."""

from __future__ import annotations

from typing import Any

import msgpack  # type: ignore[import-untyped]

MIB = 1 << 20
MAX_CALL_BYTES = 256 * MIB
MAX_CALL_ITEMS = 4_000_000
"""Entries of lists and dicts in one call. Each costs a file one byte, and memory up to a hundred."""


def check_size(call_bytes: int) -> None:
    if call_bytes > MAX_CALL_BYTES:
        raise ValueError(f"one call takes more than {MAX_CALL_BYTES // MIB} MiB")


def check_inflation(inflated_bytes: int, file_bytes: int, *, free_bytes: int, ratio: int) -> None:
    if inflated_bytes > free_bytes + ratio * file_bytes:
        raise ValueError(f"it inflates to more than {free_bytes // MIB:,} MiB plus {ratio:,} times its size")


def check_items(body: bytes | memoryview) -> None:
    """Count what a msgpack body holds, keeping none of it."""
    if len(body) <= MAX_CALL_ITEMS:
        return
    items = 0

    def count(container: Any) -> None:
        nonlocal items
        items += len(list(container))
        if items > MAX_CALL_ITEMS:
            raise ValueError(f"one call has more than {MAX_CALL_ITEMS:,} items outside arrays")

    msgpack.unpackb(
        body,
        raw=True,
        strict_map_key=False,
        list_hook=count,
        object_pairs_hook=count,
        ext_hook=lambda code, data: None,
        max_array_len=MAX_CALL_ITEMS,
        max_map_len=MAX_CALL_ITEMS,
    )
